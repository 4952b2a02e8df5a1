"""Events as plain lines, for pipes, logs and `tail`."""

import time
from contextlib import suppress
from typing import NamedTuple, TextIO

from ireebench_async.core.events import LEVELS, CaseStarted, Emit, Event, Launched, Level, Output
from ireebench_async.core.text import printable
from ireebench_async.record.describe import describe


class Lines(NamedTuple):
    level: Level
    text: str


def _is_chatter(event: Event) -> bool:
    """The most frequent events. Only debugging shows them, so they are dropped undescribed."""
    if isinstance(event, Launched):
        return not event.launch.throttled
    return isinstance(event, Output | CaseStarted)


def lines_of(event: Event, least: Level) -> Lines | None:
    """Each line starts with the time, the device and the case. None below the level `least`."""
    if least != "debug" and _is_chatter(event):
        return None
    level, case, text = describe(event)
    if LEVELS.index(level) < LEVELS.index(least):
        return None
    clock = time.strftime("%H:%M:%S", time.localtime(event.time))
    prefix = "".join(f"{part}  " for part in (clock, event.device, case) if part)
    if level == "warning":
        prefix += "warning: "
    return Lines(level, printable("\n".join(prefix + line for line in text.splitlines())))


def line_printer(stream: TextIO, least: Level = "info") -> Emit:
    def show(event: Event) -> None:
        lines = lines_of(event, least)
        if lines:
            with suppress(OSError):  # a reader that went away must not end the sweep
                stream.write(f"{lines.text}\n")  # `print` would make two system calls
                stream.flush()

    return show
