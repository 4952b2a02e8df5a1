"""`nightly.json`: what a nightly concluded, kept in its run folder."""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from ireebench_async.core.errors import UsageError
from ireebench_async.core.result import LATENCY, RUN_FORMAT, Ratio

VERDICT = "nightly.json"


class Growth(Struct, frozen=True):
    """One dispatch, in the last good build and tonight's. Zero where a build does not have it."""

    name: str
    before_ns: float
    after_ns: float


Outcome = Literal[
    "confirmed",  # by A/B, and not announced before
    "known",  # announced on an earlier night, and neither fixed nor accepted
    "cleared",
    "inconclusive",
    "environment",  # slower with the very same bytes
    # These are for improvements.
    "fixed",
    "improved",
    "unconfirmed",
]


class Suspect(Struct, kw_only=True):
    """A metric of a case that is out of line with its history."""

    device: str
    case: str
    outcome: Outcome = "inconclusive"
    against_history: float
    last_good: str | None = None
    ratio: Ratio | None = None
    note: str | None = None
    dispatches: tuple[Growth, ...] = ()
    trace: str | None = None
    alert: int | None = None  # its id in the history
    since: str | None = None  # the commit, or else the run, that was first slower
    confirmed_in: str | None = None  # the run
    repeat: bool = False  # an earlier try to announce it may have arrived
    metric: str = LATENCY

    @property
    def key(self) -> tuple[str, str, str]:
        return self.device, self.case, self.metric


class NightlyVerdict(Struct, kw_only=True):
    format: int = RUN_FORMAT
    status: int | None = None  # these two are there once the night has ended
    headline: str | None = None
    is_whole: bool = True  # false until every result has had its turn
    suspects: list[Suspect] = []
    improvements: list[Suspect] = []
    expected_failures: list[tuple[str, str]] = []
    warnings: list[str] = []

    def with_outcome(self, outcome: Outcome) -> list[Suspect]:
        return [each for each in self.suspects + self.improvements if each.outcome == outcome]

    @property
    def confirmed(self) -> list[Suspect]:
        return self.with_outcome("confirmed")


def read_verdict(folder: Path) -> NightlyVerdict | None:
    if not (folder / VERDICT).exists():
        return None
    try:
        return msgspec.json.decode((folder / VERDICT).read_bytes(), type=NightlyVerdict)
    except msgspec.DecodeError as error:
        raise UsageError(f"{folder / VERDICT}: damaged: {error}.") from None
