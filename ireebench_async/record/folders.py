"""Finding runs' folders."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ireebench_async.core.errors import UsageError
from ireebench_async.record.journal import JOURNAL, RESULTS
from ireebench_async.record.request import read_request, run_id_in


def _age_order(folder: Path) -> tuple[float, str]:
    with suppress(UsageError):
        return read_request(folder).created, folder.name
    return 0, folder.name


def run_folders_at(path: Path) -> list[Path]:
    """The run that is there, or else those inside it, oldest first."""
    if (path / RESULTS).exists() or (path / JOURNAL).exists():
        return [path]
    folders = [results.parent for results in path.glob(f"*/{RESULTS}")]
    if not folders:
        raise UsageError(f"{path}: neither a run's folder nor a folder of runs.")
    return sorted(folders, key=_age_order)


def run_folders_in(paths: Iterable[Path]) -> list[Path]:
    """Each once."""
    folders = {folder.resolve(): folder for path in paths for folder in run_folders_at(path)}
    return list(folders.values())


def run_name(folder: Path) -> str:
    """As the history knows it."""
    return run_id_in(folder) or folder.absolute().name
