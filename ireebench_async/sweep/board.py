"""Where a slot's devices wait for work. It keeps their ledger, and emits the results."""

from collections.abc import Sequence

from ireebench_async.core.cause import Cause, Failure
from ireebench_async.core.device import Device
from ireebench_async.core.events import CaseFinished, Reporter
from ireebench_async.support.tasks import Signal
from ireebench_async.sweep.context import Sweep
from ireebench_async.sweep.job import Work
from ireebench_async.sweep.ledger import Ending, Fact, Ledger, NeverRan, Planned, Stopped
from ireebench_async.sweep.results import unmeasured


class Board:
    def __init__(self, sweep: Sweep, twins: Sequence[Device]) -> None:
        self._sweep = sweep
        self.devices = {device.name: device for device in twins}
        self.earlier = sweep.earlier.get(twins[0].slot, {})
        self.ledger = Ledger(self.devices, self.earlier)
        self._changed = Signal()

    def record(self, fact: Fact) -> None:
        for ending in self.ledger.apply(fact):
            self._announce(ending)
        self._changed.notify()

    def _announce(self, ending: Ending) -> None:
        sweep = self._sweep
        if isinstance(ending, NeverRan):
            device = self.devices[ending.device]
            result = unmeasured(ending.case, device, sweep.settings, ending.failure)
        else:
            result = ending
        if result.status != "ok" and result.identity in sweep.measured_before:
            detail = f"{result.case} on {result.device} keeps its earlier number: {result.error}"
            report = Reporter(sweep.emit, result.device)
            report.problem("changed cases were not measured again", detail, resumable=True)
            return
        sweep.emit(CaseFinished(result, device=result.device))
        if result.status == "failed" and sweep.settings.fail_fast:
            sweep.stop(Failure(Cause.STOPPED, f"not run, because {result.case} failed"))

    def offer(self, device: str, work: Work) -> None:
        self.ledger.offer(device, work)
        self._changed.notify()

    def _is_over_for(self, device: str) -> bool:
        return self.ledger.is_done(device) or self._sweep.has_had_enough()

    async def wait_for_work(self, device: str) -> bool:
        """False if the device turns out to have nothing to measure."""
        while not self.ledger.has_work(device):
            if self._is_over_for(device):
                return False
            await self._changed.wait()
        return True

    async def claim(self, device: str, lane: str) -> Work | None:
        """Waits for the lane's next work. None once the device has nothing left."""
        while not self._is_over_for(device):
            if work := self.ledger.claim(device, lane):
                self._changed.notify()  # one GPU at work opens the gate to the others
                return work
            await self._changed.wait()
        return None

    def close(self) -> None:
        """When no device is at work any more: give a result to each case that has none."""
        if not self.ledger.has_plan:  # none was ever reached, but their cases must be named
            first = next(iter(self.devices.values()))
            groups = self._sweep.planner.plan(first, None)
            self.record(Planned(first.name, [case for group in groups for case in group.cases]))
        if self._sweep.stopped:
            self.record(Stopped(self._sweep.stopped))
