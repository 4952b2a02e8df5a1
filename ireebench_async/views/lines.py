"""Events as plain lines, for pipes, logs and `tail`."""

import time
from contextlib import suppress
from typing import TextIO

from ireebench_async.core.events import LEVELS, Emit, Event, Launched, Level, Output
from ireebench_async.core.text import printable
from ireebench_async.record.describe import describe


def lines_of(event: Event, least: Level) -> tuple[Level, str] | None:
    if least != "debug" and (
        isinstance(event, Output) or (isinstance(event, Launched) and not event.launch.throttled)
    ):
        return None  # the most frequent events, not worth describing only to drop
    level, case, text = describe(event)
    if LEVELS.index(level) < LEVELS.index(least):
        return None
    parts = (time.strftime("%H:%M:%S", time.localtime(event.time)), event.device, case)
    prefix = "  ".join(part for part in parts if part) + "  " + "warning: " * (level == "warning")
    return level, printable("\n".join(prefix + line for line in text.splitlines()))


def line_printer(stream: TextIO, least: Level = "info") -> Emit:
    def show(event: Event) -> None:
        if found := lines_of(event, least):
            with suppress(OSError):  # a reader that went away must not end the sweep
                print(found[1], file=stream, flush=True)

    return show
