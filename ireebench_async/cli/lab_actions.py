"""The `lab` commands themselves, apart from their flags, so that `--help` needs no Temporal."""

import os
import socket
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable
from functools import partial

from temporalio.client import ScheduleSpec
from temporalio.service import RPCError, RPCStatusCode

from ireebench_async.cli import asked
from ireebench_async.cli.again import rerun_request, resumed_request
from ireebench_async.cli.dry_run import show_preview
from ireebench_async.cli.nightly import finish_night
from ireebench_async.cli.running import print_answer, print_json, run_async
from ireebench_async.cli.terminal import run_workflow, show_nothing_failed, show_results, show_run
from ireebench_async.core.case import digest_of
from ireebench_async.core.errors import IreebenchError, UsageError
from ireebench_async.core.settings import Settings
from ireebench_async.device.selection import Choice
from ireebench_async.lab import follow, submitting
from ireebench_async.lab.client import connect
from ireebench_async.lab.job import read_job
from ireebench_async.lab.night import QueueSweeper
from ireebench_async.lab.status import lab_status
from ireebench_async.lab.store import SharedStore, store_url
from ireebench_async.lab.submitting import Order, StoredJob
from ireebench_async.lab.worker import LabWorker
from ireebench_async.record.request import NightOptions
from ireebench_async.record.run_folder import RunFolder, check_unused
from ireebench_async.support import controller
from ireebench_async.views.lines import line_printer
from ireebench_async.views.table import table
from ireebench_async.workflow.conduct import Outcome
from ireebench_async.workflow.dry_run import Preview
from ireebench_async.workflow.run import resume, run
from ireebench_async.workflow.webhook import check_webhook

_Pack = Callable[[], Awaitable[StoredJob]]
_NAMES_SHOWN = 8
_OF_A_FOLDER_HERE = ("out", "history", "jsonl")


def _worker(args: Namespace) -> int:
    fleet = asked.fleet(args)
    fleet.check_files(Settings())
    controller.raise_open_file_limit()
    device_names = sorted(device.name for device in fleet.devices)
    webhook = os.environ.get("IREEBENCH_WEBHOOK")
    check_webhook(NightOptions(webhook=webhook))
    name = args.name or f"{socket.gethostname()}-{digest_of(device_names)[:4]}"

    async def serve() -> None:
        client = await connect(args.server, name)
        print(f"worker {name} is up", file=sys.stderr)
        worker = LabWorker(
            client,
            args.server,
            name,
            fleet.devices,
            fleet.workstations,
            show=line_printer(sys.stderr, "debug" if args.verbose else "info"),
            runs=args.runs.absolute(),
            history=args.history,
            webhook=webhook,
        )
        await worker.run()

    run_async(serve)
    return 0


def _order(args: Namespace, command: str) -> Order:
    asked.warn_of_idle(args, ("devices_file",), "each worker has its own")
    suite = asked.suite(args, runs_here=False)
    return Order(
        command,
        suite,
        asked.settings_for(args, command, suite),
        Choice(patterns=tuple(args.device), tags=tuple(args.tag)),
        store=args.store or os.environ.get("IREEBENCH_STORE"),
        patience=args.worker_wait,
    )


def _show_followed(outcome: Outcome, args: Namespace) -> int:
    status = show_run(outcome, args)
    if outcome.interrupted:
        remark = "The job goes on. `ireebench lab status` lists it, and `lab cancel` ends it."
        print(remark, file=sys.stderr)
    return status


def _follow(args: Namespace, queued: StoredJob) -> int:
    async def sweeper(folder: RunFolder) -> None:
        await follow.follow(await connect(args.server), queued.store, queued.job, folder)

    outcome = run_workflow(args, partial(run, queued.job.request, args.out), sweeper)
    return _show_followed(outcome, args)


def _resume(args: Namespace) -> int:
    request = resumed_request(args, "lab submit")
    store = SharedStore(store_url(request.queued))
    if args.dry_run:
        raise UsageError(
            "on the queue, --dry-run cannot tell what a --resume has left to do. "
            "Remove one of them."
        )

    async def sweeper(folder: RunFolder) -> None:
        client = await connect(args.server)
        if folder.resumed:
            await follow.resume(client, store, args.priority, folder)
        else:  # a night's rerun
            await QueueSweeper(client, store, await read_job(store, request.id))(folder)

    if request.command == "nightly":
        return show_results(finish_night(args, sweeper).outcome, args)
    return _show_followed(run_workflow(args, partial(resume, args.resume), sweeper), args)


def _dry_run(args: Namespace, pack: _Pack) -> int:
    async def preview() -> Preview:
        packed = await pack()
        client = await connect(args.server)
        queued = await submitting.enqueue(client, packed, "person", plan_only=True)
        return await follow.follow_plan(client, queued.store, queued.job)

    return show_preview(run_async(preview), args)


def _announce(queued: StoredJob) -> None:
    request = queued.job.request
    names = [device.name for device in request.devices]
    shown = names[:_NAMES_SHOWN]
    if len(names) > _NAMES_SHOWN:
        shown = [*shown, "..."]
    print(f"queued {request.id} for {', '.join(shown)}", file=sys.stderr)
    if len(set(names)) < len(names):
        warning = "several workers have a device of the same name, and those share its cases"
        print(f"warning: {warning}", file=sys.stderr)


def _submit_packed(args: Namespace, pack: _Pack) -> int:
    async def enqueue() -> StoredJob:
        packed = await pack()
        return await submitting.enqueue(await connect(args.server), packed, args.priority)

    if args.dry_run:
        return _dry_run(args, pack)
    if args.out:
        check_unused(args.out)
    if not args.wait:
        asked.warn_of_idle(args, _OF_A_FOLDER_HERE, "it is for --wait")
    queued = run_async(enqueue)
    _announce(queued)
    if args.wait:
        return _follow(args, queued)
    job_id = queued.job.request.id
    print_answer({"job": job_id}, job_id, as_json=args.json)
    return 0


def _submit(args: Namespace) -> int:
    if not args.resume and not args.rerun_failed:
        return _submit_packed(args, partial(submitting.pack, _order(args, "lab")))
    if args.resume:
        return _resume(args)
    failures = rerun_request(args, "lab submit")
    if not failures:
        return show_nothing_failed(args)
    return _submit_packed(args, partial(submitting.pack_failures, args.rerun_failed, failures))


def _wait(args: Namespace) -> int:
    async def find() -> StoredJob:
        return await submitting.find_job(await connect(args.server), args.job)

    return _follow(args, run_async(find))


def _cancel(args: Namespace) -> int:
    async def cancel() -> None:
        client = await connect(args.server)
        await client.get_workflow_handle(args.job).cancel()

    run_async(cancel)
    print(f"Cancelled {args.job}. What it has finished stays: ireebench lab wait {args.job}")
    return 0


async def _delete_schedule(args: Namespace) -> None:
    client = await connect(args.server)
    await client.get_schedule_handle(args.name).delete()
    print_answer({"removed": args.name}, f"Removed the schedule {args.name}.", as_json=args.json)


async def _create_schedule(args: Namespace) -> None:
    client = await connect(args.server)
    template = await submitting.pack(_order(args, "nightly"))
    spec = ScheduleSpec(cron_expressions=[args.cron], time_zone_name=args.time_zone)
    keeper = await submitting.schedule_nightly(client, template, args.name, spec, args.keeper)
    if args.now:
        await client.get_schedule_handle(args.name).trigger()
    text = (
        f"Scheduled {args.name} at '{args.cron}'. {keeper} keeps its history, "
        f"and its reports go to {template.store.url}/reports."
    )
    print_answer({"schedule": args.name, "keeper": keeper}, text, as_json=args.json)


def _schedule(args: Namespace) -> int:
    if args.dry_run:
        return _dry_run(args, partial(submitting.pack, _order(args, "lab")))
    asked.warn_of_idle(args, _OF_A_FOLDER_HERE, "a worker keeps the nights")
    run_async(partial(_delete_schedule if args.delete else _create_schedule, args))
    return 0


def _status_table(rows: list[dict[str, object]]) -> str:
    if not rows:
        return "  none"
    cells = (["" if value is None else value for value in row.values()] for row in rows)
    return table(list(rows[0]), cells, indent="  ")


def _status(args: Namespace) -> int:
    async def ask() -> dict[str, list[dict[str, object]]]:
        return await lab_status(await connect(args.server))

    status = run_async(ask)
    if args.json:
        print_json(status)
        return 0
    for title, rows in status.items():
        print(f"{title.title()}\n{_status_table(rows)}\n")
    return 0


_ACTIONS = {
    "worker": _worker,
    "submit": _submit,
    "schedule": _schedule,
    "wait": _wait,
    "cancel": _cancel,
    "status": _status,
}


def dispatch(args: Namespace) -> int:
    try:
        return _ACTIONS[args.action](args)
    except RPCError as error:
        message = f"Temporal says: {error.message}"
        if error.status == RPCStatusCode.NOT_FOUND:
            message += ". `ireebench lab status` lists the jobs and the schedules"
        if error.status in (RPCStatusCode.NOT_FOUND, RPCStatusCode.INVALID_ARGUMENT):
            raise UsageError(message) from None
        raise IreebenchError(message) from None
