"""Getting runs into the history."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ireebench_async.core.case import digest_of
from ireebench_async.core.errors import UsageError
from ireebench_async.core.result import Result
from ireebench_async.legacy.results import read_old_results
from ireebench_async.record.folders import run_folders_at
from ireebench_async.record.history import History, RunRecord
from ireebench_async.record.journal import RESULTS, read_results
from ireebench_async.record.request import REQUEST, Request, read_request
from ireebench_async.record.verdict import NightlyVerdict, read_verdict


@dataclass
class Imported:
    runs: int = 0
    results: int = 0
    errors: list[str] = field(default_factory=list)  # one for each run that could not be read


def run_record(folder: Path, request: Request, results: Iterable[Result]) -> RunRecord:
    return RunRecord(
        name=request.id,
        time=request.created,
        command=request.command,
        label=request.settings.commit,
        source=str(folder.absolute()),
        results=results,
        confirmed={},
    )


def _with_verdict(record: RunRecord, verdict: NightlyVerdict) -> RunRecord:
    steps = verdict.with_outcome("improved") + verdict.with_outcome("fixed")
    # Others are alerts that this night only announced.
    steps += [line for line in verdict.confirmed if line.confirmed_in in (None, record.name)]
    return dataclasses.replace(
        record,
        confirmed={line.key: line.ratio.estimate for line in steps if line.ratio},
        undecided={line.key for line in verdict.with_outcome("inconclusive")},
        was_judged=True,
    )


def _folder_record(folder: Path) -> RunRecord:
    results = read_results(folder)
    if not (folder / REQUEST).exists():  # only results.jsonl was kept
        commit = next((result.commit for result in results if result.commit), None)
        written = (folder / RESULTS).stat().st_mtime
        source = str(folder.absolute())
        return RunRecord(digest_of(results), written, "run", commit, source, results, {})
    request = read_request(folder)
    record = run_record(folder, request, results)
    verdict = read_verdict(folder)
    if verdict and verdict.is_whole:
        return _with_verdict(record, verdict)
    return record


def _readers_at(path: Path) -> Iterator[Callable[[], RunRecord]]:
    if path.name in (RESULTS, REQUEST):
        path = path.parent
    if path.is_dir():
        yield from (partial(_folder_record, folder) for folder in run_folders_at(path))
    else:
        yield partial(read_old_results, path)


def import_paths(history: History, paths: Iterable[Path]) -> Imported:
    """A run that cannot be read does not keep the others out."""
    readers = [reader for path in paths for reader in _readers_at(path)]
    imported = Imported()
    latest = 0.0
    for read in readers:
        try:
            record = read()
        except UsageError as error:
            imported.errors.append(str(error))
            continue
        latest = max(record.time, latest + 0.001)  # the order given wins over the files' dates
        imported.results += history.add(dataclasses.replace(record, time=latest))
        imported.runs += 1
    with history.writing():
        history.alerts.adopt()
    return imported
