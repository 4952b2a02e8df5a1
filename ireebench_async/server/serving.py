"""Listening, and stopping promptly."""

import os
import shutil
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from ireebench_async.core.errors import UsageError
from ireebench_async.server.app import Dashboard, Setup
from ireebench_async.support.tasks import background

_GRACE_SECONDS = 1
_LAST_SECONDS = 1.6


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, UnicodeError, TypeError) as error:
        why = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UsageError(
            f"cannot listen on {host}, port {port}: {why}. Choose another --host or --port."
        ) from None
    # Connections inherit it. Without it each answer waits 40 ms for its headers' acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The command has its own handlers."""
        yield


class Serving:
    def __init__(self, setup: Setup, listener: socket.socket) -> None:
        self._dashboard = Dashboard(setup)
        self._listener = listener
        self._scratch = setup.scratch
        config = uvicorn.Config(
            self._dashboard.application(),
            log_level="error",
            access_log=False,  # it would hold the token
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        self._server = _Server(config)
        self.status = 0

    async def run(self) -> None:
        async with background(self._dashboard.lab.keep_watch):
            await self._server.serve([self._listener])

    def stop(self, status: int) -> bool:
        """Jobs end by themselves once this process has."""
        self.status = status
        self._dashboard.is_stopping = True
        self._server.should_exit = True
        # Neither a silent device nor a long query may keep it. It holds nothing that can be lost.
        timer = threading.Timer(_LAST_SECONDS, self._end_now)
        timer.daemon = True
        timer.start()
        return True

    def _end_now(self) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
        os._exit(self.status)
