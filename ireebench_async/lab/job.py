"""A queued job as the store holds it, with the submitter's files named by their content."""

import msgspec
from msgspec import Struct

from ireebench_async.core.case import Case, Group
from ireebench_async.core.errors import NewerFormat
from ireebench_async.core.text import file_name
from ireebench_async.device.selection import Choice
from ireebench_async.lab.store import SharedStore
from ireebench_async.record.request import Request

JOB_FORMAT = 1
PLAN_FILE = "plan.json"


class QueuedJob(Struct, frozen=True, kw_only=True):
    format: int = JOB_FORMAT
    request: Request
    # By the submitter's path: the names and digests of all that travels with it.
    files: dict[str, dict[str, str]] = {}
    # By slot, for stored bytes in place of a suite.
    groups: dict[str, list[Group]] | None = None
    choice: Choice = Choice()
    patience: float = 600.0  # seconds without a worker before a slot's cases fail
    plan_only: bool = False
    # The (slot, case) pairs that were finished by the job which this one resumes.
    settled: tuple[tuple[str, str], ...] = ()


def job_file(job_id: str) -> str:
    return f"jobs/{job_id}/job.json"


def slot_file(job_id: str, slot: str, name: object) -> str:
    return f"jobs/{job_id}/{file_name(slot)}/{name}"


async def read_plan(store: SharedStore, job_id: str, slot: str) -> list[list[Case]]:
    """The cases of each of the slot's groups."""
    data = await store.need(slot_file(job_id, slot, PLAN_FILE))
    return msgspec.json.decode(data, type=list[list[Case]])


async def read_job(store: SharedStore, job_id: str) -> QueuedJob:
    data = await store.need(job_file(job_id))
    job = msgspec.json.decode(data, type=QueuedJob)
    if job.format > JOB_FORMAT:
        raise NewerFormat("the job has format", job.format, JOB_FORMAT)
    return job
