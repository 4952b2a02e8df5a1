"""Getting runs into the history, and old artifacts out of the cache."""

import dataclasses
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.case import digest_of
from ireebench_async.core.errors import UsageError
from ireebench_async.core.result import Result
from ireebench_async.legacy.results import read_old_results
from ireebench_async.record.history import History, RunRecord
from ireebench_async.record.journal import RESULTS, read_results
from ireebench_async.record.request import REQUEST, read_request
from ireebench_async.record.verdict import NightlyVerdict, read_verdict

KEEP_DAYS = 30
KEPT_RESULTS = 10
_DAY_SECONDS = 86400


def folder_record(folder: Path, results: list[Result]) -> RunRecord:
    verdict = read_verdict(folder) or NightlyVerdict()
    confirmed = {
        (suspect.device, suspect.case): suspect.ratio.estimate
        for suspect in verdict.confirmed
        if suspect.ratio
    }
    source = str(folder.absolute())
    if (folder / REQUEST).exists():
        request = read_request(folder)
        settings = request.settings
        return RunRecord(
            name=request.id,
            time=request.created,
            command=request.command,
            label=settings.commit,
            source=source,
            results=results,
            confirmed=confirmed,
            metric=settings.metric,
        )
    # Only results.jsonl was kept.
    commit = next((result.commit for result in results if result.commit), None)
    written = (folder / RESULTS).stat().st_mtime
    return RunRecord(digest_of(results), written, "run", commit, source, results, confirmed)


def _age_order(folder: Path) -> tuple[float, str]:
    created = read_request(folder).created if (folder / REQUEST).exists() else 0
    return created, folder.name


def _run_folders_at(path: Path) -> list[Path]:
    if (path / RESULTS).exists():
        return [path]
    folders = [results.parent for results in path.glob(f"*/{RESULTS}")]
    if not folders:
        raise UsageError(f"{path}: neither a run's folder nor a folder of runs.")
    return sorted(folders, key=_age_order)


def _records_at(path: Path) -> Iterator[RunRecord]:
    if path.name in (RESULTS, REQUEST):
        path = path.parent
    if not path.is_dir():
        yield read_old_results(path)
        return
    for folder in _run_folders_at(path):
        yield folder_record(folder, read_results(folder))


def import_paths(history: History, paths: Iterable[Path]) -> tuple[int, int]:
    """Returns how many runs and results were read."""
    runs = 0
    results = 0
    latest = 0.0
    for path in paths:
        for record in _records_at(path):
            latest = max(record.time, latest + 0.001)  # the order given wins over the files' dates
            results += history.add(dataclasses.replace(record, time=latest))
            runs += 1
    return runs, results


def prune(history: History, cache: Cache, days: float) -> int:
    """Remove cached files that were not used for `days`. Returns the bytes freed.

    A file stays if a result that recent names it, or one of a series' last ten.
    """
    horizon = time.time() - days * _DAY_SECONDS
    recipes = history.recent_recipes(horizon, KEPT_RESULTS)
    named = {digest for recipe in recipes for digest in recipe.digests}
    freed = 0
    for kind in ("blobs", "logs", "digests"):
        for path in cache.root.glob(f"{kind}/*"):
            stat = path.stat()
            if path.name not in named and stat.st_mtime < horizon:
                path.unlink(missing_ok=True)
                freed += stat.st_size
    for folder in cache.root.glob("named/*"):
        if not any(link.exists() for link in folder.iterdir()):
            shutil.rmtree(folder, ignore_errors=True)
    # These are left by killed sweeps and old jobs. A running sweep's are younger than a day.
    abandoned_before = min(horizon, time.time() - _DAY_SECONDS)
    for folder in [*cache.root.glob("tmp/*"), *cache.root.glob("submitted/*")]:
        if folder.stat().st_mtime < abandoned_before:
            shutil.rmtree(folder, ignore_errors=True)
    return freed
