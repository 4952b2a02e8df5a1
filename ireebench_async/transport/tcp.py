"""Keeping small replies quick."""

import socket
from contextlib import suppress
from typing import Any

_QUICK_ACK = getattr(socket, "TCP_QUICKACK", None)


def acknowledge_now(connection: Any) -> None:
    """Have what arrives next acknowledged at once.

    The adb server and sshd hold a second small packet until the first is acknowledged, and Linux
    delays that 40 ms. The setting does not last, so call this before each wait for data.
    """
    if _QUICK_ACK and connection is not None:
        with suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, _QUICK_ACK, 1)
