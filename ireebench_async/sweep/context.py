"""What all of a sweep's tasks share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.cause import Failure
from ireebench_async.core.events import Emit
from ireebench_async.core.settings import Settings
from ireebench_async.suite.plans import Planner
from ireebench_async.support import controller

_BYTES_PER_CAPTURE = 2 << 30  # a capture holds its whole trace in memory


def capture_slots(memory_bytes: int) -> int:
    return max(1, memory_bytes // _BYTES_PER_CAPTURE)


def _capture_limit() -> anyio.Semaphore:
    return anyio.Semaphore(capture_slots(controller.memory_bytes()))


@dataclass
class Sweep:
    settings: Settings
    planner: Planner
    workshop: Workshop
    emit: Emit
    folder: Path
    purpose: str  # what others see while they wait for a device
    # The fingerprints of what was settled before a resume, by slot and then by key.
    earlier: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    captures: anyio.Semaphore = field(default_factory=_capture_limit)
    mismatched_tracers: dict[str, str] = field(default_factory=dict)
    stopped: Failure | None = None  # why, once the sweep is told to end early
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)

    def stop(self, why: Failure) -> None:
        self.stopped = self.stopped or why
        self.scope.cancel()
