"""A run's `logs/` folder: a file for each device, and one for the sweep itself."""

from collections.abc import MutableMapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

import structlog

from ireebench_async.core.events import Event
from ireebench_async.core.text import file_name
from ireebench_async.record.describe import describe

_RENDER = structlog.processors.KeyValueRenderer(
    key_order=["time", "level", "case", "event"], drop_missing=True
)
_Entry = MutableMapping[str, Any]


def _timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds")


def _to_line(logger: object, level: str, entry: _Entry) -> dict[str, str]:
    """structlog's last step, whose keys are the arguments of `Logs.msg`."""
    if "time" not in entry:
        entry.update(time=_timestamp(datetime.now()), level=level)
    device = entry.setdefault("device", "")
    return {"device": device, "line": _RENDER(logger, level, entry)}


class Logs:
    """Where `logger` writes. The device that is bound to a line chooses its file."""

    def __init__(self, folder: Path, run_id: str) -> None:
        self._folder = folder
        self._run_id = run_id
        self._files: dict[str, TextIO] = {}
        self.logger = structlog.BoundLogger(self, [_to_line], {"run": run_id})

    def add(self, event: Event) -> None:
        """Straight to the renderer: a sweep has too many events for `logger`'s own steps."""
        level, case, text = describe(event)
        moment = _timestamp(datetime.fromtimestamp(event.time))
        entry = {"time": moment, "level": level, "event": text}
        entry.update(run=self._run_id, device=event.device)
        if case:
            entry["case"] = case
        self.msg(event.device, _RENDER(None, level, entry))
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
