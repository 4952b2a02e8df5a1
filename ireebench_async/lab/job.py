"""A queued job as the store holds it, with the submitter's files named by their content."""

import msgspec
from msgspec import Struct

from ireebench_async.core.case import Case, Group
from ireebench_async.core.errors import UsageError
from ireebench_async.core.text import file_name
from ireebench_async.device.selection import Choice
from ireebench_async.lab.store import SharedStore
from ireebench_async.record.request import Request

JOB_FORMAT = 1
PLAN_FILE = "plan.json"


class QueuedJob(Struct, frozen=True, kw_only=True):
    format: int = JOB_FORMAT
    request: Request
    files: dict[
        str, dict[str, str]
    ] = {}  # by the submitter's path: names and digests of all that travels with it
    groups: dict[str, list[Group]] | None = None  # by slot, for stored bytes in place of a suite
    choice: Choice = Choice()
    patience: float = 600.0
    plan_only: bool = False
    settled: tuple[
        tuple[str, str], ...
    ] = ()  # (slot, case) pairs that the job which it resumes has finished


def job_file(job_id: str) -> str:
    return f"jobs/{job_id}/job.json"


def slot_file(job_id: str, slot: str, name: object) -> str:
    return f"jobs/{job_id}/{file_name(slot)}/{name}"


async def read_plan(store: SharedStore, job_id: str, slot: str) -> list[list[Case]]:
    return msgspec.json.decode(
        await store.need(slot_file(job_id, slot, PLAN_FILE)), type=list[list[Case]]
    )


async def read_job(store: SharedStore, job_id: str) -> QueuedJob:
    job = msgspec.json.decode(await store.need(job_file(job_id)), type=QueuedJob)
    if job.format > JOB_FORMAT:
        raise UsageError(
            f"the job has format {job.format}, and this ireebench reads up to {JOB_FORMAT}. Upgrade it."
        )
    return job
