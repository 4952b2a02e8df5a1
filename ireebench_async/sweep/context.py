"""What all of a sweep's tasks share."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.cause import Failure
from ireebench_async.core.events import Emit
from ireebench_async.core.result import Identity
from ireebench_async.core.settings import Settings
from ireebench_async.suite.plans import Planner
from ireebench_async.sweep.likes import Likes


@dataclass
class Sweep:
    settings: Settings
    planner: Planner
    workshop: Workshop
    emit: Emit
    folder: Path
    purpose: str  # what others see while they wait for a device
    run_id: str = ""
    is_resumed: bool = False
    # The fingerprints of what was settled before a resume, by slot and then by key.
    earlier: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    measured_before: Collection[Identity] = ()  # those of `earlier` that have a number
    likes: Likes = field(default_factory=Likes)
    reported_mismatches: set[str] = field(default_factory=set)  # of tracing tools
    # Once it is true, what has not begun is left without a result.
    has_had_enough: Callable[[], bool] = lambda: False
    stopped: Failure | None = None  # why, once the sweep is told to end early
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)

    def stop(self, why: Failure) -> None:
        self.stopped = self.stopped or why
        self.scope.cancel()
