"""The `lab` commands themselves, apart from their flags, so that `--help` needs no Temporal."""

import os
import socket
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable

from msgspec.structs import replace
from temporalio.client import Client, ScheduleSpec
from temporalio.service import RPCError, RPCStatusCode

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.cli import options
from ireebench_async.cli.again import earlier_request
from ireebench_async.cli.planning import print_plan
from ireebench_async.cli.running import print_json, run_async
from ireebench_async.cli.sweeping import conduct, nothing_failed, print_summary, remember
from ireebench_async.core.case import digest_of
from ireebench_async.core.errors import IreebenchError, UsageError, suggest
from ireebench_async.core.settings import Settings
from ireebench_async.device.selection import Choice
from ireebench_async.lab import client as queue
from ireebench_async.lab import night
from ireebench_async.lab.files import upload_files
from ireebench_async.lab.follow import follow, follow_plan, resume
from ireebench_async.lab.job import QueuedJob, read_job
from ireebench_async.lab.status import lab_status
from ireebench_async.lab.store import SharedStore, store_url
from ireebench_async.lab.worker import LabWorker
from ireebench_async.record.request import Request, read_request
from ireebench_async.record.run_folder import RunFolder, check_unused
from ireebench_async.support import controller
from ireebench_async.views.lines import line_printer
from ireebench_async.views.table import table
from ireebench_async.workflow.run import Outcome, check_files


def _worker(args: Namespace) -> int:
    devices, hosts = options.chosen_devices(args)
    check_files([*devices, *hosts], Settings())
    controller.raise_open_file_limit()
    name = (
        args.name
        or f"{socket.gethostname()}-{digest_of(sorted(device.name for device in devices))[:4]}"
    )
    show, webhook = (
        line_printer(sys.stderr, "debug" if args.verbose else "info"),
        os.environ.get("IREEBENCH_WEBHOOK"),
    )

    async def serve() -> None:
        client = await queue.connect(args.server, name)
        print(f"worker {name} is up", file=sys.stderr)
        await LabWorker(
            client,
            args.server,
            name,
            devices,
            hosts,
            show,
            args.runs.absolute(),
            args.history,
            webhook,
        ).run()

    run_async(serve)
    return 0


async def _packed(args: Namespace, command: str) -> tuple[SharedStore, QueuedJob]:
    suite, settings = options.suite_from(args, args.sources), options.settings_from(args)
    store = SharedStore(store_url(args.store or os.environ.get("IREEBENCH_STORE")))
    request = Request(
        id=queue.new_job_id(),
        command=command,
        settings=settings,
        suite=suite,
        devices=(),
        queued=store.url,
    )
    choice = Choice(patterns=tuple(args.device), tags=tuple(args.tag))
    files = await upload_files(store, Workshop(), request)
    return store, QueuedJob(
        request=request,
        files=files,
        choice=choice,
        patience=args.worker_wait,
        plan_only=args.dry_run,
    )


def _conduct(
    args: Namespace, folder: RunFolder, work: Callable[[Client, Outcome], Awaitable[None]]
) -> int:
    async def connected(outcome: Outcome) -> None:
        await work(await queue.connect(args.server), outcome)

    outcome, interrupted = conduct(folder, args, connected)
    remember(outcome, args)
    print_summary(outcome, args, interrupted)
    if interrupted:
        print(
            "The job goes on. `ireebench lab status` lists it, and `lab cancel` ends it.",
            file=sys.stderr,
        )
    if args.json:
        print_json(outcome.results)
    return interrupted or outcome.status


def _follow(args: Namespace, store: SharedStore, job: QueuedJob) -> int:
    folder = RunFolder.create(args.out, job.request)
    return _conduct(args, folder, lambda client, outcome: follow(client, store, job, outcome))


async def _enqueue(
    args: Namespace, failures: Request | None, priority: str
) -> tuple[Client, SharedStore, QueuedJob]:
    """A new job, or one of an earlier run's `failures`. Bad files are refused before the server is asked."""
    if failures:
        store = SharedStore(store_url(failures.queued))
        job = await read_job(store, read_request(args.rerun_failed).id)
        job = replace(job, request=replace(failures, id=queue.new_job_id()), plan_only=args.dry_run)
    else:
        store, job = await _packed(args, "lab")
    client = await queue.connect(args.server)
    if not failures:
        job = replace(
            job, request=replace(job.request, devices=await queue.choose(client, store, job))
        )
    await queue.submit(client, store, job, priority)
    return client, store, job


async def _dry_run(args: Namespace, failures: Request | None = None) -> int:
    return print_plan(args, *await follow_plan(*await _enqueue(args, failures, "person")))


def _resume(args: Namespace) -> int:
    store = SharedStore(store_url(earlier_request(args, "lab submit").queued))
    if args.dry_run:
        raise UsageError(
            "on the queue, --dry-run cannot tell what a --resume has left to do. Remove one of them."
        )
    return _conduct(
        args,
        RunFolder.resume(args.resume),
        lambda client, outcome: resume(client, store, outcome, args.priority),
    )


def _submit(args: Namespace) -> int:
    if args.resume:
        return _resume(args)
    failures = earlier_request(args, "lab submit") if args.rerun_failed else None
    if failures and not failures.only:
        return nothing_failed(args)
    if args.dry_run:
        return run_async(lambda: _dry_run(args, failures))
    if args.out:
        check_unused(args.out)
    _, store, job = run_async(lambda: _enqueue(args, failures, args.priority))
    names = [device.name for device in job.request.devices]
    print(
        f"queued {job.request.id} for {', '.join(names[:8])}{', ...' * (len(names) > 8)}",
        file=sys.stderr,
    )
    if len(set(names)) < len(names):
        print(
            "warning: several workers have a device of the same name, and those share its cases",
            file=sys.stderr,
        )
    if args.wait:
        return _follow(args, store, job)
    print_json({"job": job.request.id}) if args.json else print(job.request.id)
    return 0


def _wait(args: Namespace) -> int:
    async def find() -> tuple[SharedStore, QueuedJob]:
        described = (
            await (await queue.connect(args.server)).get_workflow_handle(args.job).describe()
        )
        store = SharedStore(store_url(await described.memo_value("store", None)))
        return store, await read_job(store, args.job)

    return _follow(args, *run_async(find))


async def _cancel(args: Namespace) -> None:
    await (await queue.connect(args.server)).get_workflow_handle(args.job).cancel()
    print(f"Cancelled {args.job}. What it has finished stays: ireebench lab wait {args.job}")


async def _schedule(args: Namespace) -> None:
    client = await queue.connect(args.server)
    if args.delete:
        await client.get_schedule_handle(args.name).delete()
        print_json({"removed": args.name}) if args.json else print(
            f"Removed the schedule {args.name}."
        )
        return
    store, template = await _packed(args, "nightly")
    await queue.choose(client, store, template)
    workers = [worker.name for worker in await queue.roster(client)]
    if (keeper := args.keeper or min(workers, default="")) not in workers:
        raise UsageError(f"--keeper {keeper}: no such worker. {suggest(keeper, workers)}")
    spec = ScheduleSpec(cron_expressions=[args.cron], time_zone_name=args.time_zone)
    await night.schedule(client, store, template, args.name, spec, keeper)
    if args.now:
        await client.get_schedule_handle(args.name).trigger()
    if args.json:
        print_json({"schedule": args.name, "keeper": keeper})
    else:
        print(
            f"Scheduled {args.name} at '{args.cron}'. {keeper} keeps its history, and its reports go to {store.url}/reports."
        )


async def _status(args: Namespace) -> None:
    status = await lab_status(await queue.connect(args.server))
    if args.json:
        print_json(status)
        return
    for title, rows in status.items():
        cells = (["" if value is None else value for value in row.values()] for row in rows)
        print(
            f"{title.title()}\n{table(list(rows[0]), cells, indent='  ') if rows else '  none'}\n"
        )


def dispatch(args: Namespace) -> int:
    try:
        if args.action in (conducted := {"worker": _worker, "submit": _submit, "wait": _wait}):
            return conducted[args.action](args)
        if args.action == "schedule" and args.dry_run:
            return run_async(lambda: _dry_run(args))
        run_async(
            lambda: {"cancel": _cancel, "schedule": _schedule, "status": _status}[args.action](args)
        )
    except RPCError as error:
        wrong = error.status in (RPCStatusCode.NOT_FOUND, RPCStatusCode.INVALID_ARGUMENT)
        raise (UsageError if wrong else IreebenchError)(f"Temporal says: {error.message}") from None
    return 0
