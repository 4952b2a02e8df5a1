"""`run.json`: everything that a resume needs to go on in the same way."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.core.device import Device
from ireebench_async.core.errors import NewerFormat, UsageError
from ireebench_async.core.result import RUN_FORMAT, Identity
from ireebench_async.core.settings import Settings
from ireebench_async.record.privacy import PRIVATE, Hider, lacks_secrets, read_whole
from ireebench_async.suite.plans import PairPlan, StoredPlan, SuitePlan
from ireebench_async.suite.suite import Suite, compacted
from ireebench_async.tuning.space import Space

REQUEST = "run.json"
KEEP_DAYS = 30


class NightOptions(Struct, frozen=True, kw_only=True):
    trace: bool = True  # what is confirmed
    keep_days: int = KEEP_DAYS
    webhook: str | None = None
    webhook_format: str | None = None  # otherwise its host decides


class TuneOptions(Struct, frozen=True, kw_only=True):
    space: Space
    allow_precision: bool = False
    save: str | None = None
    devices_file: str | None = None  # for the commands that it prints


class GitRange(Struct, frozen=True, kw_only=True):
    repo: str
    command: str
    overrides: dict[str, Any]
    iree_build: str | None
    typed_in: str  # the folder that relative paths start from


class BisectOptions(Struct, frozen=True, kw_only=True):
    """The builds, which are ready suites, or runs, or the commits of a range."""

    names: tuple[str, ...]
    suites: tuple[Suite, ...] = ()
    runs: tuple[str, ...] = ()
    only: tuple[str, ...] = ()  # patterns of the runs' cases
    on: tuple[str, ...] = ()  # and of their devices
    git: GitRange | None = None


class Request(Struct, frozen=True, kw_only=True):
    format: int = RUN_FORMAT
    id: str = ""
    command: str = "run"
    created: float = 0.0
    settings: Settings
    suite: Suite
    devices: tuple[Device, ...]
    workstations: tuple[Device, ...] = ()
    only: tuple[Identity, ...] | None = None  # when not all of the suite
    whole_slots: tuple[str, ...] = ()  # that `only` does not narrow
    queued: str | None = None  # the store, for a job of the shared queue
    plan: PairPlan | StoredPlan | None = None  # when it is not simply the suite
    left_out: tuple[str, ...] = ()  # models that are only for devices which were not chosen
    history: str | None = None  # that it goes into
    night: NightOptions | None = None
    tune: TuneOptions | None = None
    bisect: BisectOptions | None = None
    sources: tuple[str, ...] = ()  # as they were typed

    @property
    def suites(self) -> tuple[Suite, ...]:
        """Those whose cases it is to run."""
        if isinstance(self.plan, PairPlan):
            return self.plan.a, self.plan.b
        return () if self.plan else (self.suite,)

    @property
    def chosen_plan(self) -> SuitePlan | PairPlan | StoredPlan:
        return self.plan or SuitePlan(self.suite, self.settings.shard, self.only, self.whole_slots)


class _Version(Struct):
    format: int


class _Id(Struct):
    id: str = ""


def run_id_in(folder: Path) -> str | None:
    try:
        return msgspec.json.decode((folder / REQUEST).read_bytes(), type=_Id).id
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return None


def write_request(folder: Path, request: Request) -> None:
    hider = Hider()
    night = request.night
    if night and night.webhook:
        night = replace(night, webhook=hider.hide(night.webhook))
    bisect = request.bisect
    if bisect and bisect.git:
        bisect = replace(bisect, git=replace(bisect.git, command=hider.hide(bisect.git.command)))
    devices = hider.devices(request.devices)
    workstations = hider.devices(request.workstations)
    shareable = replace(
        request, devices=devices, workstations=workstations, night=night, bisect=bisect
    )
    hider.write(folder / REQUEST, shareable)


def check_has_secrets(folder: Path, needed: object) -> None:
    """`needed` is a request that was read there, or the part of it that is to be used."""
    if lacks_secrets(needed):
        raise UsageError(
            f"{folder}: its secrets are in {PRIVATE}, which is missing or not yours to read. "
            "Start anew. `replay` and `kernel` can also take a --devices-file."
        )


def read_request(folder: Path) -> Request:
    try:
        data = read_whole(folder / REQUEST)
        version = msgspec.json.decode(data, type=_Version).format
        if version > RUN_FORMAT:
            raise NewerFormat(f"{folder}: has format", version, RUN_FORMAT)
        request = msgspec.json.decode(data, type=Request)
        return replace(request, suite=compacted(request.suite))
    except OSError as error:
        raise UsageError(f"{folder}: not a run's folder: {REQUEST}: {error.strerror}.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{folder / REQUEST}: damaged: {error}.") from None
