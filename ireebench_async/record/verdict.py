"""`nightly.json`: what a nightly concluded, kept in its run folder."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.core.difference import Difference, Growth
from ireebench_async.core.errors import UsageError
from ireebench_async.core.result import LATENCY, RUN_FORMAT, Ratio

VERDICT = "nightly.json"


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
_GRAVEST_FIRST = (
    *("confirmed", "known", "inconclusive", "environment", "cleared"),
    *("fixed", "improved", "unconfirmed"),
)


class Suspect(Struct, kw_only=True):
    """A metric of a case that is out of line with its history."""

    device: str
    case: str
    outcome: Outcome = "inconclusive"
    against_history: float  # turned so that more is worse, which `ratio` is not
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
    other_metrics: tuple["Suspect", ...] = ()  # of the same case, which a list holds only once
    timeline: str | None = None  # where no trace could be had

    @property
    def capture(self) -> str | None:
        return self.trace or self.timeline

    @property
    def key(self) -> tuple[str, str, str]:
        return self.device, self.case, self.metric


class Affected(Struct, frozen=True):
    device: str
    case: str
    metric: str
    ratio: float
    alert: int  # its own id in the history


class AlertGroup(Struct, frozen=True, kw_only=True):
    """One cause, with all that it made worse, the worst first."""

    id: int
    commit: str | None
    since: str  # the commit, or else the run
    last_good: str | None
    cause: str  # in one line
    differences: tuple[Difference, ...] = ()
    unchanged: tuple[str, ...] = ()
    cases: tuple[Affected, ...] = ()
    accept_command: str = ""
    next_command: str = ""


class NightlyVerdict(Struct, kw_only=True):
    format: int = RUN_FORMAT
    status: int | None = None  # these two are there once the night has ended
    headline: str | None = None
    is_whole: bool = True  # false until every result has had its turn
    alerts: list[AlertGroup] = []  # the confirmed among the suspects, by their causes
    suspects: list[Suspect] = []
    improvements: list[Suspect] = []
    expected_failures: list[tuple[str, str]] = []
    warnings: list[str] = []

    @property
    def lines(self) -> list[Suspect]:
        """One for each metric of each case."""
        cases = self.suspects + self.improvements
        return [line for case in cases for line in (case, *case.other_metrics)]

    def with_outcome(self, outcome: Outcome) -> list[Suspect]:
        return [line for line in self.lines if line.outcome == outcome]

    @property
    def confirmed(self) -> list[Suspect]:
        return self.with_outcome("confirmed")

    @property
    def worse(self) -> list[str]:
        """The leading metric of each alert. An earlier release did not group them."""
        if self.alerts:
            return [alert.cases[0].metric for alert in self.alerts]
        return [line.metric for line in self.confirmed]


def by_case(lines: Iterable[Suspect]) -> list[Suspect]:
    """Each case's gravest line, or of those its latency's, with its other lines inside it."""
    cases: dict[tuple[str, str, int | None], list[Suspect]] = {}
    for line in sorted(
        lines, key=lambda it: (_GRAVEST_FIRST.index(it.outcome), it.metric != LATENCY)
    ):
        own = cases.setdefault((line.device, line.case, None), [])
        if any(each.metric == line.metric for each in own):  # a second alert on one series
            own = cases.setdefault((line.device, line.case, line.alert), [])
        own.append(replace(line, other_metrics=()))
    return [replace(first, other_metrics=tuple(others)) for first, *others in cases.values()]


def read_verdict(folder: Path) -> NightlyVerdict | None:
    if not (folder / VERDICT).exists():
        return None
    try:
        return msgspec.json.decode((folder / VERDICT).read_bytes(), type=NightlyVerdict)
    except msgspec.DecodeError as error:
        raise UsageError(f"{folder / VERDICT}: damaged: {error}.") from None
