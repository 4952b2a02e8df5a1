"""Getting runs into the history, and old artifacts out of the cache."""

import dataclasses
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from ireebench_async.artifacts.cache import BLOB_NAME, Cache
from ireebench_async.core.case import digest_of
from ireebench_async.core.errors import UsageError
from ireebench_async.core.result import Result
from ireebench_async.legacy.results import read_old_results
from ireebench_async.record.history import History, RunRecord
from ireebench_async.record.journal import RESULTS, read_results
from ireebench_async.record.request import REQUEST, read_request
from ireebench_async.record.verdict import read_verdict

KEEP_DAYS = 30
KEPT_RESULTS = 10


def folder_record(folder: Path, results: Iterable[Result] | None = None) -> RunRecord:
    source, verdict = str(folder.absolute()), read_verdict(folder)
    confirmed = (
        {(s.device, s.case): s.ratio.estimate for s in verdict.confirmed if s.ratio}
        if verdict
        else {}
    )
    results = read_results(folder) if results is None else list(results)
    if not (folder / REQUEST).exists():  # only results.jsonl was kept
        label = next((result.commit for result in results if result.commit), None)
        return RunRecord(
            digest_of(results),
            (folder / RESULTS).stat().st_mtime,
            "run",
            label,
            source,
            results,
            confirmed,
        )
    request = read_request(folder)
    return RunRecord(
        request.id,
        request.created,
        request.command,
        request.settings.commit,
        source,
        results,
        confirmed,
    )


def _records_at(path: Path) -> Iterator[RunRecord]:
    if path.name in (RESULTS, REQUEST):
        path = path.parent
    if not path.is_dir():
        yield read_old_results(path)
    elif (path / RESULTS).exists():
        yield folder_record(path)
    else:
        folders = [each.parent for each in path.glob(f"*/{RESULTS}")]
        if not folders:
            raise UsageError(f"{path}: neither a run's folder nor a folder of runs.")
        folders.sort(
            key=lambda each: (
                read_request(each).created if (each / REQUEST).exists() else 0,
                each.name,
            )
        )
        yield from map(folder_record, folders)


def import_paths(history: History, paths: Iterable[Path]) -> tuple[int, int]:
    """Oldest first: the order given wins over the files' own dates. Returns the runs and results read."""
    runs = results = 0
    latest = 0.0
    for path in paths:
        for record in _records_at(path):
            latest = max(record.time, latest + 0.001)
            results += history.add(dataclasses.replace(record, time=latest))
            runs += 1
    return runs, results


def prune(history: History, cache: Cache, days: float) -> int:
    """Remove cached files unused for `days`, unless a result that recent, or one of a series' last ten, names them.

    Returns the bytes freed.
    """
    horizon = time.time() - days * 86400
    named = history.db.execute(
        "SELECT recipe FROM recipes WHERE fingerprint IN (SELECT fingerprint FROM (SELECT fingerprint, time, watched, "
        "row_number() OVER (PARTITION BY series ORDER BY time DESC) AS age FROM points JOIN runs ON runs.id = run "
        "JOIN series ON series.id = series) WHERE time >= ? OR (watched AND age <= ?))",
        (horizon, KEPT_RESULTS),
    )
    kept, freed = {name.decode() for (recipe,) in named for name in BLOB_NAME.findall(recipe)}, 0
    for path in [
        *cache.root.glob("blobs/*"),
        *cache.root.glob("logs/*"),
        *cache.root.glob("digests/*"),
    ]:
        if path.name not in kept and (stat := path.stat()).st_mtime < horizon:
            path.unlink(missing_ok=True)
            freed += stat.st_size
    for folder in cache.root.glob("named/*"):
        if not any(link.exists() for link in folder.iterdir()):
            shutil.rmtree(folder, ignore_errors=True)
    for folder in [
        *cache.root.glob("tmp/*"),
        *cache.root.glob("submitted/*"),
    ]:  # of killed sweeps and old jobs
        if folder.stat().st_mtime < min(horizon, time.time() - 86400):
            shutil.rmtree(folder, ignore_errors=True)
    return freed
