"""`--dry-run`: what would run where, and why not."""

import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable, Iterable, Mapping

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.cli.running import print_json, run_async
from ireebench_async.core.case import Case
from ireebench_async.core.text import cpu_mask, plural
from ireebench_async.record.request import Request
from ireebench_async.sweep.context import Planner
from ireebench_async.views.lines import line_printer
from ireebench_async.views.table import table
from ireebench_async.workflow.inspect_devices import inspect_devices
from ireebench_async.workflow.run import open_workshop, suite_planner


def print_plan(
    args: Namespace, plans: Mapping[str, Iterable[Case]], problems: Mapping[str, str]
) -> int:
    """Both are by device. Returns the exit status."""
    rows = [
        {
            "device": device,
            "case": case.key,
            "mask": cpu_mask(case.cpus) if case.cpus else None,
            "threads": case.threads,
            "target": case.target.name if case.target else None,
            "skip": case.skip or problems.get(device),
        }
        for device, cases in plans.items()
        for case in cases
    ]
    if args.json:
        print_json(rows)
    else:
        cells = (
            [row[key] or "" for key in list(row)[:-1]]
            + [f"skip: {row['skip']}" if row["skip"] else "run"]
            for row in rows
        )
        print(table(["device", "case", "mask", "threads", "target", "plan"], cells))
        skipped = sum(bool(row["skip"]) for row in rows)
        print(
            f"\n{plural(len(rows) - skipped, 'case')} to run and {skipped:,} to skip, on {plural(len(plans), 'device')}."
        )
    return int(bool(problems))


def dry_run(
    request: Request,
    args: Namespace,
    planner_for: Callable[[Workshop, Request], Awaitable[Planner]] = suite_planner,
) -> int:
    show = line_printer(sys.stderr)
    planner = run_async(lambda: planner_for(open_workshop(request.settings, show), request))
    found = run_async(
        lambda: inspect_devices(
            request.devices,
            request.workstations,
            show,
            gpus=planner.uses_gpus,
            thorough=planner.names_gpus,
        )
    )
    plans = {
        each.device.name: [
            case for group in planner.plan(each.device, each.profile) for case in group.cases
        ]
        for each in found
    }
    return print_plan(
        args, plans, {each.device.name: each.state for each in found if not each.profile}
    )
