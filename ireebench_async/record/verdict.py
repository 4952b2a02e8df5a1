"""`nightly.json`: what a nightly concluded, kept in its run folder."""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from ireebench_async.core.errors import UsageError
from ireebench_async.core.result import RUN_FORMAT, Ratio

VERDICT = "nightly.json"


class Growth(Struct, frozen=True):
    """One dispatch, in the last good build and tonight's. Zero where a build does not have it."""

    name: str
    before_ns: float
    after_ns: float


class Suspect(Struct, kw_only=True):
    device: str
    case: str
    # known: confirmed on an earlier night. environment: slower with the very same bytes.
    outcome: Literal["confirmed", "known", "cleared", "inconclusive", "environment"] = (
        "inconclusive"
    )
    against_history: float
    last_good: str | None = None
    ratio: Ratio | None = None
    note: str | None = None
    dispatches: tuple[Growth, ...] = ()
    trace: str | None = None


class NightlyVerdict(Struct, kw_only=True):
    format: int = RUN_FORMAT
    suspects: list[Suspect] = []
    expected_failures: list[tuple[str, str]] = []
    warnings: list[str] = []

    @property
    def confirmed(self) -> list[Suspect]:
        return [suspect for suspect in self.suspects if suspect.outcome == "confirmed"]


def read_verdict(folder: Path) -> NightlyVerdict | None:
    if not (folder / VERDICT).exists():
        return None
    try:
        return msgspec.json.decode((folder / VERDICT).read_bytes(), type=NightlyVerdict)
    except msgspec.DecodeError as error:
        raise UsageError(f"{folder / VERDICT}: damaged: {error}.") from None
