"""A run's `logs/` folder: a file for each device, and one for the sweep itself."""

import time
from collections.abc import Mapping, MutableMapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

import structlog

from ireebench_async.core.events import Event
from ireebench_async.core.text import file_name
from ireebench_async.record.describe import describe

_Entry = MutableMapping[str, Any]


def _line(moment: float, level: str, case: str, text: str, rest: Mapping[str, object]) -> str:
    time_text = datetime.fromtimestamp(moment).isoformat(timespec="milliseconds")
    words = [f"time={time_text!r} level={level!r}"]
    if case:
        words.append(f"case={case!r}")
    words.append(f"event={text!r}")
    words += [f"{name}={value!r}" for name, value in rest.items()]
    return " ".join(words)


def _to_line(logger: object, level: str, entry: _Entry) -> dict[str, str]:
    """structlog's last step, whose keys are the arguments of `Logs.msg`."""
    device = entry.setdefault("device", "")
    line = _line(time.time(), level, entry.pop("case", ""), entry.pop("event"), entry)
    return {"device": device, "line": line}


class Logs:
    """Where `logger` writes. The device that is bound to a line chooses its file."""

    def __init__(self, folder: Path, run_id: str) -> None:
        self._folder = folder
        self._run_id = run_id
        self._files: dict[str, TextIO] = {}
        self.logger = structlog.BoundLogger(self, [_to_line], {"run": run_id})

    def add(self, event: Event) -> None:
        """Straight to the file: a sweep has too many events for `logger`'s own steps."""
        level, case, text = describe(event)
        place = {"run": self._run_id, "device": event.device}
        self.msg(event.device, _line(event.time, level, case, text, place))
        if level != "debug":  # the journal has those at once
            self._files[event.device].flush()

    def msg(self, device: str, line: str) -> None:
        if device not in self._files:
            # No device's file name starts with a plus sign.
            name = file_name(device) if device else "+sweep"
            self._folder.mkdir(exist_ok=True)
            path = self._folder / f"{name}.log"
            self._files[device] = path.open("a", encoding="utf-8", errors="replace")
        self._files[device].write(line + "\n")

    def debug(self, device: str, line: str) -> None:
        with suppress(OSError):  # a full disk is reported where the journal meets it
            self.msg(device, line)
            self._files[device].flush()

    def close(self) -> None:
        for file in self._files.values():
            with suppress(OSError):
                file.close()
