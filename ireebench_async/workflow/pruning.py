"""Getting old artifacts out of the cache."""

import shutil
import time

from ireebench_async.artifacts.cache import Cache
from ireebench_async.record.history import History
from ireebench_async.workflow.baseline import WINDOW

_DAY_SECONDS = 86400


def prune(history: History, cache: Cache, days: float) -> int:
    """Remove cached files that were not used for `days`. Returns the bytes freed.

    A file stays if a result that recent names it, or if a night may yet be compared with it.
    """
    horizon = time.time() - days * _DAY_SECONDS
    recipes = history.needed_recipes(horizon, WINDOW)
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
