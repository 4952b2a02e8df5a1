"""What `compare` is given for each side: a run's folder, or a run or a commit in the history."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.core.result import Result
from ireebench_async.core.text import listed, plural
from ireebench_async.device.selection import matches
from ireebench_async.record.contrast import measured_of
from ireebench_async.record.history import History
from ireebench_async.record.history_runs import Measured, Run
from ireebench_async.record.journal import JOURNAL, RESULTS, read_state
from ireebench_async.record.request import REQUEST
from ireebench_async.record.trends import is_selected


@dataclass(frozen=True)
class RunSide:
    title: str
    measured: Measured
    folders: Sequence[Path] = ()  # that know how its devices were reached, the latest last
    warning: str | None = None

    def narrowed(self, cases: Sequence[str], devices: Sequence[str]) -> "RunSide":
        results = {
            identity: result
            for identity, result in self.measured.results.items()
            if is_selected(result.case, cases) and _is_on(result, devices)
        }
        return RunSide(
            self.title, Measured(results, self.measured.samples), self.folders, self.warning
        )


def narrowed_sides(
    sides: Sequence[RunSide], cases: Sequence[str], devices: Sequence[str]
) -> list[RunSide]:
    """Raises `UsageError` for a pattern that no side has, since its cases would seem to pass."""
    results = [result for side in sides for result in side.measured.results.values()]
    for pattern in cases:
        if not any(is_selected(result.case, [pattern]) for result in results):
            hint = suggest(pattern, {result.model for result in results})
            raise UsageError(f"--only {pattern} matches nothing in these runs. {hint}")
    for pattern in devices:
        if not any(_is_on(result, [pattern]) for result in results):
            hint = suggest(pattern, {result.device for result in results})
            raise UsageError(f"--device {pattern} matches nothing in these runs. {hint}")
    return [side.narrowed(cases, devices) for side in sides]


def _is_on(result: Result, patterns: Sequence[str]) -> bool:
    names = filter(None, (result.device, result.pool))
    return not patterns or any(matches(name, pattern) for name in names for pattern in patterns)


def is_run_folder(path: Path) -> bool:
    return any(os.path.exists(path / name) for name in (RESULTS, JOURNAL))


def side_in_folder(folder: Path) -> RunSide:
    if folder.name in (RESULTS, JOURNAL, REQUEST):
        folder = folder.parent
    state = read_state(folder)
    if state.comparisons:
        raise UsageError(f"{folder} is a comparison itself. `ireebench report` shows it.")
    commit = next((result.commit for result in state.results if result.commit), None)
    title = str(folder)
    if commit:
        title += f" (commit {commit})"
    warning = None
    if state.never_run:
        warning = f"{folder} is unfinished: {plural(len(state.never_run), 'case')} never ran"
    folders = [folder] if (folder / REQUEST).exists() else []
    return RunSide(title, measured_of(state.results), folders, warning)


def _runs_of_commit(history: History, name: str) -> list[Run]:
    by_label = history.runs.of_commit(name)
    if len(by_label) > 1:
        raise UsageError(f"{name} could be the commit {listed(sorted(by_label), 'or')}.")
    if not by_label:
        hint = suggest(name, {run.title for run in history.runs.watched()})
        raise UsageError(f"{name} is no run's folder, nor a run or a commit in the history. {hint}")
    (runs,) = by_label.values()
    # Other runs of a commit only show what people have tried.
    return [run for run in runs if run.is_night] or runs


def runs_called(history: History, name: str) -> tuple[str, list[Run]]:
    """A title, and the run of that name or else the runs of that commit."""
    named = history.runs.named(name)
    runs = [named] if named else _runs_of_commit(history, name)
    title = f"commit {runs[0].commit}"
    if named:
        title = f"run {name} ({title})" if named.commit else f"run {name}"
    elif len(runs) > 1:
        title += f" (each case's latest of {len(runs)} runs)"
    return title, runs


def side_in_history(history: History, name: str) -> RunSide:
    title, runs = runs_called(history, name)
    folders = list(filter(None, (run.folder for run in runs)))
    return RunSide(title, history.runs.measured(runs), folders)


def open_side(name: str, open_history: Callable[[], AbstractContextManager[History]]) -> RunSide:
    """A folder that holds no run, such as `main`, does not hide a commit of its name."""
    path = Path(name).expanduser()
    if path.name in (RESULTS, JOURNAL, REQUEST) or is_run_folder(path):
        return side_in_folder(path)
    with open_history() as history:
        return side_in_history(history, name)
