"""What all searches of one `tune` share."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.record.request import Request, TuneOptions
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.workflow.sweeper import Sweeper


@dataclass
class Tuning:
    folder: RunFolder
    options: TuneOptions
    workshop: Workshop
    sweeper: Sweeper
    spent_before: float = 0.0  # seconds of the budget, before a resume
    goes_further: bool = False  # a resume with a new budget also reopens the searches that ended
    compiler_flags: frozenset[str] | None = None
    occupied: set[str] = field(default_factory=set)  # devices that others held at the start
    has_one_kind: bool = True  # of device, so that no other search wants the same modules
    losers: set[str] = field(default_factory=set)  # large modules that were compiled for this run
    winners: set[str] = field(default_factory=set)
    started: float = field(default_factory=time.time)
    _began: float = field(default_factory=time.monotonic)

    @property
    def request(self) -> Request:
        return self.folder.request

    @property
    def path(self) -> Path:
        return self.folder.path.absolute()

    @property
    def spent(self) -> float:
        """The clock that budgets go by."""
        return self.spent_before + time.monotonic() - self._began

    def discard_losers(self, spared: set[str | None]) -> None:
        """A search of a large model would otherwise leave gigabytes in the cache."""
        for digest in self.losers - self.winners - spared:
            self.workshop.cache.blob(digest).unlink(missing_ok=True)
            self.losers.remove(digest)
