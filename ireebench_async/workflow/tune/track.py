"""Measuring for one search: each race, and the claim, is a sweep in a folder inside the run's."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from ireebench_async.core import events
from ireebench_async.core.case import Case, Group
from ireebench_async.core.cause import Cause, Failure
from ireebench_async.core.errors import DeviceError
from ireebench_async.core.result import Result
from ireebench_async.core.settings import Settings
from ireebench_async.device.session import is_the_controller
from ireebench_async.suite.plans import StoredPlan
from ireebench_async.sweep.results import unmeasured
from ireebench_async.tuning.sites import Bench, Site
from ireebench_async.workflow.conduct import side_sweep
from ireebench_async.workflow.tune.context import Tuning

_WORTH_SHOWING = ("waiting", "cooling", "lost")


@dataclass(frozen=True)
class Heat:
    """Cases whose launches take turns on one bench."""

    bench: Bench
    cases: Sequence[Case]


@dataclass(frozen=True)
class Ended:
    bench: Bench
    results: list[Result]  # in the order of the heat's cases
    is_void: bool  # the device could not do its work, which says nothing about the cases


def failure_of(result: Result) -> Failure:
    excused = result.status == "skipped"
    return Failure(Cause(result.cause or Cause.DEVICE), result.error or "", excused)


class Track:
    def __init__(self, tuning: Tuning, site: Site, retired: dict[str, Failure]) -> None:
        """`retired` says why, by device, and is shared by all searches."""
        self._tuning = tuning
        self._site = site
        self.retired = retired

    @property
    def benches(self) -> list[Bench]:
        """Those that still work. Raises `DeviceError` if there is none."""
        working = [each for each in self._site.benches if each.device.name not in self.retired]
        if not working:
            raise DeviceError(self.retired[self._site.benches[0].device.name].message)
        return working

    @property
    def free_benches(self) -> list[Bench]:
        """A search does not wait for a twin that someone else holds."""
        free = [each for each in self.benches if each.device.name not in self._tuning.occupied]
        return free or self.benches

    @property
    def is_elsewhere(self) -> bool:
        """Whether the compiler can work meanwhile."""
        return not any(is_the_controller(bench.device, bench.profile) for bench in self.benches)

    def _show(self, event: events.Event) -> None:
        """The search says what became of each case. Of the sweep, only trouble is news."""
        match event:
            case events.DeviceState(state=state) if state in _WORTH_SHOWING:
                self._tuning.folder.emit(event)
            case events.Note(level="warning" | "error"):
                self._tuning.folder.emit(event)
            case events.Launched() | events.Output() | events.Problem():
                for view in self._tuning.folder.views:
                    view(event)

    async def run(
        self, name: str, heats: Sequence[Heat], settings: Settings
    ) -> tuple[str, list[Ended]]:
        """The name of its folder, and how each heat ended."""
        tuning = self._tuning
        groups: dict[str, list[Group]] = {}
        for heat in heats:
            group = Group(tuple(case.plain for case in heat.cases))
            groups.setdefault(heat.bench.device.name, []).append(group)
        plan = StoredPlan(groups)
        request = replace(
            tuning.request,
            command="ab",
            plan=plan,
            settings=replace(settings, budget=None, shard=None, capture_tarball=None),
            devices=plan.devices_among(tuning.request.devices),
            tune=None,
        )
        sweep = await side_sweep(tuning.folder, name, request, tuning.sweeper, self._show)
        for lost, why in sweep.state.failed_devices.items():
            self._retire(lost, Failure(Cause.DEVICE, why))
        ended = []
        for heat in heats:
            device = heat.bench.device
            unknown = Failure(Cause.DEVICE, "its sweep ended early. Is the disk full?")
            results = [
                sweep.state.by_identity.get((device.name, case.key))
                or unmeasured(case, device, settings, unknown)
                for case in heat.cases
            ]
            if busy := [result for result in results if result.cause == Cause.BUSY]:
                self._retire(device.name, failure_of(busy[0]))
            ended.append(Ended(heat.bench, results, is_void=device.name in self.retired))
        return sweep.name, ended

    def _retire(self, device: str, failure: Failure) -> None:
        if device not in self.retired and not failure.is_skip:
            self._tuning.folder.emit(events.DeviceState("failed", failure.message, device=device))
        self.retired.setdefault(device, failure)
