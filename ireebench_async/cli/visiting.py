"""The shape shared by commands that do one thing on each device and report findings."""

import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable

from ireebench_async.cli import asked
from ireebench_async.cli.running import print_answer, run_async
from ireebench_async.core.case import GpuNeed
from ireebench_async.core.status import failed_if
from ireebench_async.views.lines import line_printer
from ireebench_async.views.table import table
from ireebench_async.workflow.visit import Visit, visit_each


def visit(
    args: Namespace,
    action: Callable[[Visit], Awaitable[None]],
    *,
    all_by_default: bool = False,
    gpus: GpuNeed = GpuNeed.NONE,
) -> int:
    fleet = asked.fleet(args, all_by_default=all_by_default)
    findings = run_async(lambda: visit_each(fleet, line_printer(sys.stderr), action, gpus))
    rows = [[finding.device, finding.check, finding.status, finding.detail] for finding in findings]
    print_answer(findings, table(["device", "check", "status", "detail"], rows), as_json=args.json)
    return failed_if(any(finding.status == "problem" for finding in findings))
