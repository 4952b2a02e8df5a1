"""Jobs that follow up an alert or a point, and what came of them."""

from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.record.history_database import Database
from ireebench_async.support import controller

Action = Literal["confirm", "bisect", "trace", "rerun"]
JobState = Literal["running", "done", "failed", "cancelled", "cut off"]


class Target(Struct, frozen=True):
    """A stored result. Runs are given by their numbers."""

    device: str
    pool: str | None
    case: str
    metric: str
    run: int
    good_run: int | None  # that it is held against


class Finding(Struct, frozen=True):
    device: str
    case: str
    text: str
    tone: Literal["worse", "better", "failed", ""] = ""
    trace: str | None = None  # in the job's folder
    dispatches: list[list[str]] = []  # rows of a name, before, after and the change


class Job(Struct, frozen=True, kw_only=True):
    id: int = 0
    action: Action
    alert: int | None
    targets: tuple[Target, ...]
    person: str
    started: float
    folder: str
    owner: tuple[str, int]  # the process space and the pid of the server that started it
    state: JobState = "running"
    ended: float | None = None
    headline: str = ""
    findings: tuple[Finding, ...] = ()


def _as_it_stands(job: Job) -> Job:
    """A job ends with its server, though perhaps with no time to say so."""
    process_space, pid = job.owner
    if job.state != "running":
        return job
    if process_space == controller.process_space() and controller.is_alive(pid):
        return job
    return cut_off(job)


def cut_off(job: Job) -> Job:
    return replace(job, state="cut off", headline="The server stopped before this job had ended")


class Jobs:
    def __init__(self, database: Database) -> None:
        self._rows = database.rows

    def add(self, job: Job) -> Job:
        query = "INSERT INTO jobs (alert, job) VALUES (?, ?) RETURNING id"
        [(job_id,)] = self._rows(query, job.alert, msgspec.json.encode(job))
        return replace(job, id=job_id)

    def update(self, job: Job) -> None:
        self._rows("UPDATE jobs SET job = ? WHERE id = ?", msgspec.json.encode(job), job.id)

    def _where(self, condition: str, *values: object) -> list[Job]:
        rows = self._rows(f"SELECT id, job FROM jobs WHERE {condition}", *values)
        jobs = (replace(msgspec.json.decode(text, type=Job), id=job_id) for job_id, text in rows)
        return list(map(_as_it_stands, jobs))

    def numbered(self, job_id: int) -> Job | None:
        return next(iter(self._where("id = ?", job_id)), None)

    def latest(self, count: int) -> list[Job]:
        return self._where("1 ORDER BY id DESC LIMIT ?", count)

    def of_alerts(self, alert_ids: list[int]) -> list[Job]:
        """Newest first."""
        chosen = "alert IN (SELECT value FROM json_each(?)) ORDER BY id DESC"
        return self._where(chosen, msgspec.json.encode(alert_ids).decode())
