"""Which files of a run's folder may be served."""

import re
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from ireebench_async.record.history import History
from ireebench_async.record.request import run_id_in
from ireebench_async.server.asking import Asked, Id, NotFound, Text

Owner = Literal["runs", "jobs"]
# Only what a run writes itself: its folder may be one that holds other things, and run.json says
# how devices are reached.
_OURS = re.compile(
    r"((confirm|explain|step)[\d-]*/)?"
    r"(traces/.+\.(tracy|pftrace)|logs/[^/]+\.log"
    r"|report\.(html|md)|results\.jsonl|summary\.txt|nightly\.json)"
)


class FileAsked(Asked, frozen=True):
    owner: Owner
    id: Id
    name: Text


def address_of(owner: Owner, number: int, name: str) -> str:
    return f"/files/{owner}/{number}/{quote(name)}"


def file_in(folder: Path, name: str) -> Path | None:
    """No link is followed, and no `..`."""
    if not _OURS.fullmatch(name) or not name.isprintable():
        return None
    path = folder.resolve() / name
    try:
        is_plain_file = path.resolve(strict=True) == path and path.is_file()
    except (OSError, RuntimeError):  # the second is a loop of links
        return None
    if not is_plain_file:
        return None
    return path


def _folder(history: History, asked: FileAsked) -> Path | None:
    if asked.owner == "runs":
        run = history.runs.numbered(asked.id)
        return run.folder if run else None
    job = history.jobs.numbered(asked.id)
    if job and run_id_in(Path(job.folder)):
        return Path(job.folder)
    return None


def find_file(history: History, asked: FileAsked) -> Path:
    folder = _folder(history, asked)
    path = file_in(folder, asked.name) if folder else None
    if not path:
        raise NotFound("no run that the history knows has that file.")
    return path
