"""Standard streams that are closed, full or gone. None of that may cost a measurement."""

import io
import os
import sys
from functools import cache
from typing import Any, TextIO


class _Forgiving(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data) or len(data)
        except OSError:
            return len(data)


@cache
def _forgiving(descriptor: int, encoding: str) -> TextIO:
    raw = _Forgiving(descriptor, "w", closefd=False)
    buffer = io.BufferedWriter(raw)
    return io.TextIOWrapper(buffer, encoding, errors="replace", line_buffering=True)


def for_people(stream: TextIO) -> TextIO:
    """It drops what cannot be written. A run's folder has the same text."""
    if stream is not sys.__stdout__ and stream is not sys.__stderr__:
        return stream
    return _forgiving(stream.fileno(), stream.encoding)


def _plug(descriptor: int, flags: int) -> None:
    opened = os.open(os.devnull, flags)
    if opened != descriptor:
        os.dup2(opened, descriptor)
        os.close(opened)
    os.set_inheritable(descriptor, True)


def discard_stdout() -> None:
    """After a failed write, whose text Python would try again as it exits."""
    if sys.stdout is sys.__stdout__:
        _plug(1, os.O_WRONLY)


def prepare_streams() -> None:
    """A descriptor that stayed closed would be given to the next file, such as the journal."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            _plug(descriptor, os.O_RDONLY)  # so that an answer which goes nowhere is an error
            stream = open(descriptor, "w" if descriptor else "r", closefd=False)  # noqa: SIM115
            setattr(sys, name, stream)
            setattr(sys, f"__{name}__", stream)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    sys.stderr = for_people(sys.stderr)
