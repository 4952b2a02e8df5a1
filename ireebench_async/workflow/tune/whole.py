"""A whole `tune`: all kinds of device at once, and on each its searches in turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import anyio.to_thread
from msgspec.structs import replace

from ireebench_async.artifacts.toolchain import compiler_flags
from ireebench_async.core.case import DEFAULT_RUNTIME
from ireebench_async.core.cause import Failure
from ireebench_async.core.events import DeviceState, Emit, Probed, Reporter, RunStarted
from ireebench_async.core.secrets import without_secrets
from ireebench_async.core.text import plural
from ireebench_async.core.tuning import Tuned
from ireebench_async.record.conclusion import Findings
from ireebench_async.record.request import Request
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.suite.suite import Suite
from ireebench_async.support import log
from ireebench_async.support.files import to_json, write_atomically
from ireebench_async.support.tasks import gather
from ireebench_async.tuning.saved import Winner, tuned_suite
from ireebench_async.tuning.sites import Site, find_sites
from ireebench_async.workflow.conduct import FrontEnd, Outcome, open_run
from ireebench_async.workflow.inspect_devices import READY, Inspection, inspect_devices
from ireebench_async.workflow.sweeper import open_workshop
from ireebench_async.workflow.tune.building import run_command
from ireebench_async.workflow.tune.context import Tuning
from ireebench_async.workflow.tune.searcher import Searcher

SECONDS_FOR_EACH_SEARCH = 600.0
_SUITE = "tuned.toml"
_ANSWERS = "tuned.json"


@dataclass(frozen=True)
class Tuneup:
    outcome: Outcome
    answers: list[list[Tuned]]  # those of each search
    run_command: list[str] | None  # for the saved suite, if there is one
    has_ideas_left: bool


def with_iree(suite: Suite) -> Suite:
    """Here `--runtime` adds peers, where for a run it replaces IREE."""
    entries = []
    for entry in suite.entries:
        runtimes = tuple(dict.fromkeys((DEFAULT_RUNTIME, *entry.matrix.runtimes)))
        entries.append(replace(entry, matrix=replace(entry.matrix, runtimes=runtimes)))
    return replace(suite, entries=tuple(entries))


async def look_at_devices(request: Request, emit: Emit) -> tuple[list[Site], list[Inspection]]:
    planner = await request.chosen_plan.planner(open_workshop(request.settings, emit))
    inspections = await inspect_devices(request.devices, request.workstations, emit, planner.gpus)
    machines = [(each.device, each.profile) for each in inspections if each.profile]
    sites = find_sites(request.suite, machines)
    if request.settings.shard:
        number, count = request.settings.shard
        sites = sites[number - 1 :: count]
    return sites, inspections


class _Whole:
    def __init__(self, tuning: Tuning, budget: float | None) -> None:
        self._tuning = tuning
        self._budget = budget
        self.searchers: list[Searcher] = []

    async def run(self) -> None:
        tuning = self._tuning
        request = tuning.request
        emit = tuning.folder.emit
        names = tuple(device.name for device in request.devices)
        emit(RunStarted(request.id, names, tuning.folder.resumed))
        sites, inspections = await look_at_devices(request, emit)
        for each in inspections:
            if not each.profile:
                emit(DeviceState("failed", each.state, device=each.device.name))
                continue
            emit(Probed(replace(each.profile, files={}), device=each.device.name))
            if each.state != READY:
                tuning.occupied.add(each.device.name)
        build = request.suite.iree_build
        tuning.compiler_flags = await anyio.to_thread.run_sync(compiler_flags, build)

        by_kind: dict[str, list[Searcher]] = {}
        retired: dict[str, Failure] = {}
        for site in sites:
            searcher = Searcher(tuning, site, retired)
            searcher.announce("queued")
            self.searchers.append(searcher)
            by_kind.setdefault(site.kind, []).append(searcher)
        tuning.has_one_kind = len(by_kind) == 1
        await gather(self._search_in_turn, by_kind.values())

    async def _search_in_turn(self, searchers: Sequence[Searcher]) -> None:
        """Each gets an equal share of what the earlier ones left."""
        tuning = self._tuning
        waiting = [each for each in searchers if self._is_open(each)]
        end = self._budget or tuning.spent + SECONDS_FOR_EACH_SEARCH * len(waiting)
        for searcher in searchers:
            share = (end - tuning.spent) / max(len(waiting), 1)
            await searcher.run(tuning.spent + max(share, 0))
            waiting = [each for each in waiting if each is not searcher]

    def _is_open(self, searcher: Searcher) -> bool:
        has_ended = searcher.is_finished and not self._tuning.goes_further
        return not searcher.site.default.skip and not has_ended


def _save(tuning: Tuning, searchers: Sequence[Searcher]) -> Path | None:
    """Where the suite is. An earlier one is not replaced by one that holds nothing."""
    report = Reporter(tuning.folder.emit)
    if not any(len(each.search.trials) > 1 or each.is_finished for each in searchers):
        return None
    winners = [Winner(each.site, each.answers) for each in searchers if each.answers]
    if all(winner.has_failed for winner in winners):
        return None
    devices = tuning.request.devices
    path = tuning.path / _SUITE
    try:
        # A run's folder may be shared, so its copy has no secrets.
        write_atomically(path, without_secrets(tuned_suite(winners, devices, path.parent)))
        if tuning.options.save:
            path = Path(tuning.options.save)
            write_atomically(path, tuned_suite(winners, devices, path.parent))
    except OSError as error:
        detail = f"{path}: cannot be written: {error.strerror}"
        report.problem("suite not saved", detail, resumable=True)
        return None
    return path


def _findings(answers: Sequence[Tuned]) -> Findings:
    faster = sum(answer.status == "faster" for answer in answers)
    if not any(answer.status in ("faster", "default") for answer in answers):
        return Findings()
    return Findings(remarks=(f"{faster} of {plural(len(answers), 'build')} made faster",))


async def tune(folder: RunFolder, front_end: FrontEnd, more_time: float | None = None) -> Tuneup:
    """`more_time` is a resume's new budget. Without one it has what is left of the old."""
    request = folder.request
    assert request.tune
    state = folder.state
    moments = [each.spent for each in state.trials] + [each.spent for each in state.claims.values()]
    spent = max(moments, default=0.0)
    budget = spent + more_time if more_time else request.settings.budget
    workshop = open_workshop(request.settings, folder.emit)
    tuning = Tuning(folder, request.tune, workshop, front_end.sweeper, spent, bool(more_time))
    whole = _Whole(tuning, budget)
    # A search's builds are no series, and the saved suite's runs start their own.
    with open_run(folder, front_end.without_history()) as run:
        with run.interruption.allowed(), log.using(folder.logs.logger):
            await whole.run()
        tuning.discard_losers({each.best_module for each in whole.searchers})
        saved = _save(tuning, whole.searchers)
        answers = [list(each.answers) for each in whole.searchers if each.answers]
        flat = [answer for own in answers for answer in own]
        try:
            write_atomically(folder.path / _ANSWERS, to_json(flat, indent=True))
        except OSError as error:
            run.report.problem(
                "answers not written", f"{_ANSWERS}: {error.strerror}", resumable=True
            )
        await run.keep()
        outcome = run.close(run.conclude(_findings(flat)))
    command = run_command(tuning, saved) if saved else None
    return Tuneup(outcome, answers, command, any(each.has_ideas_left for each in whole.searchers))
