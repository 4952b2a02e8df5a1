"""Which sweeps are running on this machine. Each leaves a link to its folder in the cache."""

from contextlib import suppress
from pathlib import Path

from ireebench_async.core.case import digest_of
from ireebench_async.support import controller


def _links() -> Path:
    return controller.cache_root() / "running"


def _link_to(folder: Path) -> Path:
    return _links() / digest_of(ascii(str(folder.absolute())))


def announce(folder: Path) -> None:
    with suppress(OSError):  # it is only for onlookers
        _links().mkdir(parents=True, exist_ok=True)
        _link_to(folder).symlink_to(folder.absolute())


def withdraw(folder: Path) -> None:
    with suppress(OSError):
        _link_to(folder).unlink()


def announced() -> list[Path]:
    """Also the folders of sweeps that were killed."""
    folders = []
    for link in _links().glob("*"):
        with suppress(OSError):
            folders.append(link.readlink())
    return folders
