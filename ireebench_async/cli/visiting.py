"""The shape shared by commands that do one thing on each device and report findings."""

import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable

from ireebench_async.cli import options
from ireebench_async.cli.running import print_json, run_async
from ireebench_async.views.lines import line_printer
from ireebench_async.views.table import table
from ireebench_async.workflow.care import Visit, visit_each


def visit(
    args: Namespace,
    action: Callable[[Visit], Awaitable[None]],
    *,
    all_by_default: bool = False,
    gpus: bool = False,
) -> int:
    devices, hosts = options.chosen_devices(args, all_by_default=all_by_default)
    findings = run_async(
        lambda: visit_each(devices, hosts, line_printer(sys.stderr), action, gpus=gpus)
    )
    if args.json:
        print_json(findings)
    else:
        print(
            table(
                ["device", "check", "status", "detail"],
                ([f.device, f.check, f.status, f.detail] for f in findings),
            )
        )
    return int(any(finding.status == "problem" for finding in findings))
