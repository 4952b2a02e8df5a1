"""Getting old artifacts out of the cache."""

import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ireebench_async.artifacts.cache import Cache
from ireebench_async.artifacts.cache_users import in_use_since
from ireebench_async.record.history import History
from ireebench_async.workflow.baseline import WINDOW

_DAY_SECONDS = 86400


def _unused(root: Path, kinds: tuple[str, ...], since: float) -> Iterator[tuple[Path, int]]:
    """With their sizes."""
    for kind in kinds:
        for path in root.glob(f"{kind}/*"):
            with suppress(FileNotFoundError):  # another process was quicker
                stat = path.stat()
                if stat.st_mtime < since:
                    yield path, stat.st_size


def prune(history: History, cache: Cache, days: float) -> int:
    """Remove cached files that were not used for `days`. Returns the bytes freed.

    A file stays if a result that recent names it, if a night may yet be compared with it, or if it
    was used since a command began that is still running.
    """
    horizon = time.time() - days * _DAY_SECONDS
    named = {
        digest for recipe in history.needed_recipes(horizon, WINDOW) for digest in recipe.digests
    }
    horizon = min(horizon, in_use_since(cache.root))
    freed = 0
    for path, size in _unused(cache.root, ("blobs", "logs", "digests"), horizon):
        if path.name not in named:
            path.unlink(missing_ok=True)
            freed += size
    for folder, _ in _unused(cache.root, ("named",), horizon):
        if not any(link.exists() for link in folder.glob("*")):
            shutil.rmtree(folder, ignore_errors=True)
    # These are left by killed sweeps and old jobs.
    abandoned_before = min(horizon, time.time() - _DAY_SECONDS)
    for folder, _ in _unused(cache.root, ("tmp", "submitted"), abandoned_before):
        shutil.rmtree(folder, ignore_errors=True)
    return freed
