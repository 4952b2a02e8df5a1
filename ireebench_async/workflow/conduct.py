"""What every workflow does around its sweeps: be watched and interrupted, close and keep a run."""

import dataclasses
import tarfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio
import anyio.to_thread
from msgspec.structs import replace

from ireebench_async.core.errors import UsageError
from ireebench_async.core.events import RunFinished
from ireebench_async.core.result import Result
from ireebench_async.core.status import Status
from ireebench_async.core.text import plural
from ireebench_async.record.history import open_history
from ireebench_async.record.request import Request
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.record.state import RunState
from ireebench_async.support.files import replacing, write_atomically
from ireebench_async.views.summary import summarize
from ireebench_async.workflow.archive import folder_record
from ireebench_async.workflow.earlier import finisher_of
from ireebench_async.workflow.sweeper import Sweeper, sweep_here


class Interruption:
    """Ends a workflow's measuring and lets it close its run, where cancelling would end it all."""

    def __init__(self) -> None:
        self.status: int | None = None
        self._scope: anyio.CancelScope | None = None

    def deliver(self, status: int) -> bool:
        """False if there is no run to close, and the caller has to cancel."""
        if self._scope and not self.status:
            self.status = status
            self._scope.cancel()
        return self.status is not None

    @contextmanager
    def allowed(self) -> Iterator[None]:
        with anyio.CancelScope() as self._scope:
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
    interruption: Interruption = field(default_factory=Interruption)

    def without_history(self) -> "FrontEnd":
        return dataclasses.replace(self, history=None)


@dataclass(frozen=True)
class Outcome:
    """A closed run."""

    folder: RunFolder
    status: int
    interrupted: bool = False
    history_error: str | None = None

    @property
    def results(self) -> list[Result]:
        return self.folder.state.results

    def summary(self, where: object = None) -> str:
        """`where` says where the results are, if not in the run's folder."""
        folder = self.folder
        state = folder.state
        lines = [
            f"{summarize(state.results, state.failed_devices)} Results: {where or folder.path}"
        ]
        if folder.write_error:
            lines.append(f"Stopped: {folder.write_error}")
        elif self.interrupted:
            lines.append(
                f"Interrupted with {plural(len(state.never_run), 'planned case')} not run."
            )
        finisher = finisher_of(folder.request)
        if finisher and (self.interrupted or state.is_incomplete):
            lines.append(f"To finish it: ireebench {finisher} --resume {folder.path}")
        return "\n".join(lines)

    def write_summary(self, where: object = None) -> str:
        text = self.summary(where)
        with suppress(OSError):  # on a full disk it is still shown
            write_atomically(self.folder.path / "summary.txt", text + "\n")
        return text


def sweep_status(folder: RunFolder) -> Status:
    state = folder.state
    troubled = any(result.status == "failed" or result.trace_error for result in state.results)
    if troubled or state.failed_devices or folder.write_error:
        return Status.FAILED
    return Status.OK


async def conduct(
    folder: RunFolder,
    front_end: FrontEnd,
    work: Callable[[RunFolder], Awaitable[None]],
    status_of: Callable[[RunFolder], int] = sweep_status,
) -> Outcome:
    """Do the work, then close the run and put it into the history, interrupted or not."""
    interruption = front_end.interruption
    with folder:
        with front_end.watch(folder), interruption.allowed():
            await work(folder)
        status = interruption.status or status_of(folder)
        _close(folder, status)
    history_error = None
    if front_end.history:
        history_error = await anyio.to_thread.run_sync(_remember, folder, front_end.history)
    return Outcome(folder, status, interruption.status is not None, history_error)


async def side_sweep(parent: RunFolder, name: str, request: Request, sweeper: Sweeper) -> RunState:
    """A sweep in a folder inside another run's, shown by that run's views."""
    # An id that follows from the parent's lets a restarted worker join the same queued job.
    request = replace(request, id=f"{parent.request.id}-{name}")
    with RunFolder.create(parent.path / name, request) as folder:
        folder.views = parent.views
        await sweeper(folder)
        _close(folder, sweep_status(folder))
    return folder.state


def _close(folder: RunFolder, status: int) -> None:
    folder.settle()  # first, because whoever follows the journal reads the results at its end
    folder.emit(RunFinished(int(status)))
    if tarball := folder.request.settings.capture_tarball:
        traces = filter(None, (result.trace for result in folder.state.results))
        pack_traces(Path(tarball), {trace: folder.path / trace for trace in traces})


def _remember(folder: RunFolder, history_path: Path) -> str | None:
    """Returns what went wrong. The run's folder is whole either way."""
    try:
        with open_history(history_path) as history:
            history.add(folder_record(folder.path, folder.state.results))
    except UsageError as error:
        return str(error)
    return None


def pack_traces(tarball: Path, members: dict[str, Path]) -> None:
    try:
        with (
            replacing(tarball) as partial,
            tarfile.open(partial, "w:gz", compresslevel=1) as archive,  # traces are packed already
        ):
            for name, path in members.items():
                archive.add(path, name)
    except OSError as error:
        raise UsageError(
            f"{tarball}: cannot be written: {error.strerror}. The traces are in the run's folder."
        ) from None
