"""Where heavy work runs: within the controller's cores and memory, and never beside a local timing."""

import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

import anyio
import msgspec

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.support import controller, quiet
from ireebench_async.support.process import Completed, run_program

T = TypeVar("T")
_BYTES_PER_JOB = 3 << 30


class Workshop:
    def __init__(
        self,
        cache: Cache | None = None,
        *,
        timeout: float = 1800,
        jobs: int | None = None,
        say: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.cache = cache or Cache()
        self.timeout, self.say = timeout, say
        self.jobs = jobs or max(
            1, min(controller.cores(), controller.memory_bytes() // _BYTES_PER_JOB)
        )
        self._slots = anyio.Semaphore(self.jobs)

    @asynccontextmanager
    async def busy(self) -> AsyncIterator[None]:
        async with self._slots, quiet.working():
            yield

    async def download(
        self, argv: Sequence[str | Path], *, timeout: float, cwd: Path | None = None
    ) -> Completed:
        """It needs no core of its own, but costs enough of one to spoil a local timing."""
        async with quiet.working():
            return await run_program(argv, timeout=timeout, cwd=cwd)

    async def run(
        self,
        argv: Sequence[str | Path],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Completed:
        async with self.busy():
            return await run_program(argv, timeout=self.timeout, cwd=cwd, env=env)

    async def call(
        self, job: str, folder: Path, shape: type[T], cause: Cause, **arguments: object
    ) -> T:
        """Run a function of `artifacts.jobs` in a process of its own.

        Model libraries are large and can crash. This keeps their memory and their signals out of the sweep.
        """
        (folder / "request.json").write_bytes(msgspec.json.encode(arguments))
        argv = [sys.executable, "-P", "-m", "ireebench_async.artifacts.jobs", job]
        if cause == Cause.DOWNLOAD:
            done = await self.download(argv, timeout=self.timeout, cwd=folder)
        else:
            done = await self.run(argv, cwd=folder)
        if (folder / "error.txt").exists():
            raise CaseError(cause, (folder / "error.txt").read_text())
        if done.status:
            raise CaseError(cause, f"{job.replace('_', ' ')} {done.problem}")
        return msgspec.json.decode((folder / "reply.json").read_bytes(), type=shape)
