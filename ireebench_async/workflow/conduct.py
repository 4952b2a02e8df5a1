"""What every workflow does around its sweeps: be watched and interrupted, keep and close a run."""

import dataclasses
import gzip
import itertools
import tarfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote

import anyio
from msgspec.structs import replace

from ireebench_async.core.case import digest_of
from ireebench_async.core.errors import UsageError
from ireebench_async.core.events import Conclusion, Emit, Reporter, RunFinished
from ireebench_async.core.result import Result
from ireebench_async.core.text import plural, printable
from ireebench_async.record.conclusion import Findings, conclude
from ireebench_async.record.request import Request, read_request, run_id_in
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.record.state import RunState
from ireebench_async.support.files import output_file, write_atomically
from ireebench_async.views.advice import tuning_advice
from ireebench_async.views.job_summary import job_summary
from ireebench_async.views.summary import some_results, summarize
from ireebench_async.workflow.archive import run_record
from ireebench_async.workflow.earlier import finisher_of
from ireebench_async.workflow.remembering import with_history
from ireebench_async.workflow.sweeper import Sweeper, sweep_here

_SECONDS_TO_REMEMBER = 1.0  # for the history's lock, once someone has pressed Ctrl-C


class Interruption:
    """Ends a workflow's waiting and lets it close its run, where cancelling would end it all."""

    def __init__(self) -> None:
        self.status: int | None = None
        self.is_taken = False  # while there is a run to close
        self._scope: anyio.CancelScope | None = None

    def deliver(self, status: int) -> bool:
        """False if there is no run to close, and the caller has to cancel."""
        if self.is_taken and not self.status:
            self.status = status
            if self._scope:
                self._scope.cancel()
        return self.status is not None

    @contextmanager
    def allowed(self, grace: float = 0.0) -> Iterator[None]:
        """A signal ends the block. One that came earlier leaves it `grace` seconds."""
        with anyio.move_on_after(grace if self.status else None) as self._scope:
            try:
                yield
            finally:
                self._scope = None


@dataclass
class FrontEnd:
    """What the command line, the Python API and the queue's worker each bring to a workflow."""

    history: Path | None = None  # without one, nothing is remembered
    # Entered while a run's folder is being filled. It may add listeners and views to the folder.
    watch: Callable[[RunFolder], AbstractContextManager[object]] = nullcontext
    sweeper: Sweeper = sweep_here
    warn: Callable[[str], None] = lambda _: None  # before there is a run
    interruption: Interruption = field(default_factory=Interruption)

    def without_history(self) -> "FrontEnd":
        return dataclasses.replace(self, history=None)


@dataclass(frozen=True)
class Outcome:
    """A closed run."""

    folder: RunFolder
    conclusion: Conclusion
    interrupted: bool = False

    @property
    def status(self) -> int:
        return self.conclusion.status

    @property
    def results(self) -> list[Result]:
        return self.folder.state.results

    @property
    def verdict_text(self) -> str:
        """The headline, why, and how to go on."""
        folder = self.folder
        state = folder.state
        lines = [f"{self.conclusion.headline}.", *self.conclusion.details]
        if self.interrupted and state.planned:
            lines[0] = f"Interrupted with {plural(len(state.never_run), 'planned case')} not run."
        finisher = finisher_of(folder.request)
        is_unfinished = state.is_incomplete or any(problem.resumable for problem in state.problems)
        if finisher and (self.interrupted or is_unfinished):
            lines.append(f"To finish it: ireebench {finisher} --resume {quote(str(folder.path))}")
        return printable("\n".join(lines))

    def summary(self, where: object = None) -> str:
        """`where` says where the results are, if not in the run's folder."""
        state = self.folder.state
        results = summarize(state)
        advice = tuning_advice(self.folder.request, some_results(state))
        lines = [f"{results} Results: {where or self.folder.path}", advice, self.verdict_text]
        return "\n".join(filter(None, lines))

    def write_summary(self) -> None:
        with suppress(OSError):  # on a full disk it is still shown
            write_atomically(self.folder.path / "summary.txt", self.summary() + "\n")
            tests = self.folder.state.results_where(lambda brief: brief.is_test)
            for name, content in job_summary(list(tests)).items():
                write_atomically(self.folder.path / name, content)


class OpenRun:
    """The steps that end a run. What goes wrong in one is a problem in its journal."""

    def __init__(self, folder: RunFolder, front_end: FrontEnd) -> None:
        self.folder = folder
        self.interruption = front_end.interruption
        self.report = Reporter(folder.emit)
        self._history = front_end.history

    async def keep(self) -> bool:
        """Put the results on disk and into the history. True if they are in the history."""
        folder = self.folder
        folder.settle()
        self._pack_traces()
        if not self._history:
            return False
        why = "it was locked when the run was interrupted"
        with self.interruption.allowed(grace=_SECONDS_TO_REMEMBER):
            try:
                record = run_record(folder.path, folder.request, folder.state.by_identity.values())
                await with_history(self._history, self.report.warn, lambda into: into.add(record))
            except UsageError as error:
                why = str(error)
            else:
                return True
        detail = f"This run is not in the history: {why}"
        self.report.problem("history not written", detail, resumable=True)
        return False

    def _pack_traces(self) -> None:
        folder = self.folder
        tarball = folder.request.settings.capture_tarball
        if not tarball:
            return
        results = folder.state.by_identity.values()  # one at a time, since the run may be large
        traces = (path for result in results for path in result.files.values())
        try:
            pack_traces(Path(tarball), {trace: folder.path / trace for trace in traces})
        except UsageError as error:
            self.report.problem("traces not packed", str(error), resumable=True)

    def conclude(self, findings: Findings | None = None) -> Conclusion:
        folder = self.folder
        return conclude(folder.request, folder.state, findings, self.interruption.status)

    def close(self, conclusion: Conclusion) -> Outcome:
        """Whoever follows the journal reads the folder's other files as soon as it ends."""
        interrupted = conclusion.status == self.interruption.status
        outcome = Outcome(self.folder, conclusion, interrupted)
        outcome.write_summary()
        self.folder.emit(RunFinished(conclusion.status, conclusion.headline, conclusion.details))
        return outcome


def new_folder(out: Path | None, request: Request, front_end: FrontEnd) -> RunFolder:
    """It names its history, which a resume then goes on with."""
    if front_end.history:
        request = replace(request, history=str(front_end.history.absolute()))
    return RunFolder.create(out, request)


@contextmanager
def open_run(folder: RunFolder, front_end: FrontEnd) -> Iterator[OpenRun]:
    """Inside it, a signal is for the workflow to act on."""
    front_end.interruption.is_taken = True
    try:
        with folder, front_end.watch(folder):
            yield OpenRun(folder, front_end)
    finally:
        front_end.interruption.is_taken = False


async def conduct(
    folder: RunFolder,
    front_end: FrontEnd,
    work: Callable[[RunFolder], Awaitable[Findings | None]],
) -> Outcome:
    """Do the work, then put the run into the history and close it, interrupted or not."""
    findings = None
    with open_run(folder, front_end) as run:
        with run.interruption.allowed():
            findings = await work(folder)
        await run.keep()
        return run.close(run.conclude(findings))


def _unused_name(parent: Path, name: str) -> str:
    """A resumed run keeps the sweeps that it made before."""
    numbered = (f"{name}-{number}" for number in itertools.count(2))
    return next(free for free in itertools.chain([name], numbered) if not (parent / free).exists())


@dataclass(frozen=True)
class SideSweep:
    name: str  # of its folder, inside the run's
    state: RunState


async def side_sweep(
    parent: RunFolder, name: str, request: Request, sweeper: Sweeper, view: Emit | None = None
) -> SideSweep:
    """A sweep in a folder inside another run's, shown by `view` or else by that run's views."""
    name = _unused_name(parent.path, name)
    # With this id, a restarted worker that has the same plan joins the same queued job.
    request = replace(request, id=f"{parent.request.id}-{name}-{digest_of(request.plan)[:8]}")
    return await _sweep_inside(parent, RunFolder.create(parent.path / name, request), sweeper, view)


async def lasting_side_sweep(
    parent: RunFolder, name: str, request: Request, sweeper: Sweeper
) -> SideSweep:
    """Goes on with the same sweep, if the run had begun it before it was resumed."""
    asked_for = digest_of([request.plan, request.settings])
    for path in [parent.path / name, *parent.path.glob(f"{name}-*")]:
        if run_id_in(path):
            earlier = read_request(path)
            if digest_of([earlier.plan, earlier.settings]) == asked_for:
                return await _sweep_inside(parent, RunFolder.resume(path), sweeper)
    return await side_sweep(parent, name, request, sweeper)


async def _sweep_inside(
    parent: RunFolder, folder: RunFolder, sweeper: Sweeper, view: Emit | None = None
) -> SideSweep:
    with folder:
        folder.views = [view] if view else parent.views
        try:
            await sweeper(folder)
        finally:
            for problem in folder.state.problems:  # such as a clock that stays pinned
                parent.record(problem)
        folder.settle()
        conclusion = conclude(folder.request, folder.state)
        folder.emit(RunFinished(conclusion.status, conclusion.headline, conclusion.details))
    return SideSweep(folder.path.name, folder.state)


def pack_traces(tarball: Path, members: dict[str, Path]) -> None:
    try:
        with (
            output_file(tarball) as file,
            gzip.open(file, "wb", compresslevel=1) as packed,  # traces are packed already
            tarfile.open(fileobj=packed, mode="w|") as archive,
        ):
            for name, path in members.items():
                archive.add(path, name)
    except OSError as error:
        raise UsageError(
            f"{tarball}: cannot be written: {error.strerror}. The traces are in the run's folder."
        ) from None
