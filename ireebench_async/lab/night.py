"""The nightly on the queue: the same judgement, with every sweep a job."""

import shutil
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace
from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleSpec,
    ScheduleUpdate,
)

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.case import Group
from ireebench_async.core.errors import UsageError
from ireebench_async.core.text import file_name
from ireebench_async.lab import client as queue
from ireebench_async.lab.follow import follow
from ireebench_async.lab.job import QueuedJob, read_job
from ireebench_async.lab.store import SharedStore, blobs_of
from ireebench_async.lab.workflows import MAIN_QUEUE, JobRef, Nightly
from ireebench_async.record.history import open_history
from ireebench_async.record.request import Request
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.record.verdict import NightlyVerdict
from ireebench_async.views.night import REPORTS, write_reports
from ireebench_async.workflow.archive import KEEP_DAYS, folder_record, prune
from ireebench_async.workflow.nightly import judge_night, night_status, post_summary
from ireebench_async.workflow.run import Outcome, finish


async def schedule(
    client: Client,
    store: SharedStore,
    template: QueuedJob,
    name: str,
    spec: ScheduleSpec,
    keeper: str,
) -> None:
    """Creates it, or replaces the one of that name. The template must be in the store."""
    action = ScheduleActionStartWorkflow(
        Nightly.run,
        args=[JobRef(store.url, template.request.id), keeper],
        id=name,
        task_queue=MAIN_QUEUE,
    )
    try:
        await client.create_schedule(name, Schedule(action, spec))
    except ScheduleAlreadyRunningError:
        await client.get_schedule_handle(name).update(
            lambda _: ScheduleUpdate(Schedule(action, spec))
        )


async def run_night(
    client: Client,
    ref: JobRef,
    name: str,
    runs: Path,
    history_path: Path | None,
    webhook: str | None,
) -> dict[str, object]:
    """Its jobs are named after the night, so a keeper that restarts joins them again and repeats nothing."""
    store, cache, name = SharedStore(ref.store), Cache(), file_name(name.replace(":", ""))
    template, verdict = await read_job(store, ref.id), NightlyVerdict()
    shutil.rmtree(runs / name, ignore_errors=True)

    async def queued(path: Path, job: QueuedJob) -> Outcome:
        with suppress(UsageError):
            job = await read_job(store, job.request.id)
        await queue.submit(client, store, job, "nightly")
        outcome = Outcome(RunFolder.create(path, job.request))
        await follow(client, store, job, outcome)
        return outcome

    async def rerun(
        parent: RunFolder, part: str, request: Request, groups: dict[str, list[Group]]
    ) -> Outcome:
        slots, by_slot = {device.name: device.slot for device in devices}, dict[str, list[Group]]()
        for device, own in groups.items():
            by_slot.setdefault(slots[device], []).extend(own)
        for digest in blobs_of(
            case.recipe for own in groups.values() for group in own for case in group.cases
        ):
            await store.put_blob(digest, cache.blob(digest))
        request = replace(
            request,
            id=f"{name}-{part}",
            devices=tuple(each for each in devices if each.slot in by_slot),
        )
        side = await queued(parent.path / part, replace(template, request=request, groups=by_slot))
        with side.folder:
            finish(side, side.status)
        return side

    devices = await queue.choose(client, store, template)
    outcome = await queued(
        runs / name,
        replace(template, request=replace(template.request, id=f"{name}-sweep", devices=devices)),
    )
    devices = outcome.folder.request.devices
    with outcome.folder as folder:
        await judge_night(outcome, history_path, verdict, trace=True, sweeper=rerun)
        finish(outcome, status := night_status(outcome, verdict))
    with open_history(history_path) as history:
        history.add(folder_record(folder.path, outcome.results))
        markdown = write_reports(folder.path, history)
        prune(history, cache, KEEP_DAYS)
    for report in REPORTS:
        await store.upload(f"reports/{name}/{report}", folder.path / report)
    problem = post_summary(webhook, markdown, verdict, status) if webhook else None
    return {
        "status": status,
        "confirmed": len(verdict.confirmed),
        "folder": str(folder.path),
        "webhook_error": problem,
    }
