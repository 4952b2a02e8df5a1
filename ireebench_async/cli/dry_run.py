"""`--dry-run`: showing what would run where, and why not."""

import sys
from argparse import Namespace

from msgspec import Struct

from ireebench_async.cli.running import print_answer, run_async
from ireebench_async.core.status import failed_if
from ireebench_async.core.text import plural
from ireebench_async.record.request import Request
from ireebench_async.views.lines import line_printer
from ireebench_async.views.table import table
from ireebench_async.workflow.dry_run import Preview, preview


class _Row(Struct):
    device: str
    case: str
    mask: str | None
    threads: int
    target: str | None
    skip: str | None

    @property
    def cells(self) -> list[object]:
        plan = f"skip: {self.skip}" if self.skip else "run"
        return [self.device, self.case, self.mask or "", self.threads, self.target or "", plan]


def show_preview(planned: Preview, args: Namespace) -> int:
    rows = [
        _Row(
            device,
            case.key,
            mask=case.mask,
            threads=case.threads,
            target=case.target.name if case.target else None,
            skip=case.skip or planned.problems.get(device),
        )
        for device, cases in planned.cases.items()
        for case in cases
    ]
    header = ["device", "case", "mask", "threads", "target", "plan"]
    listing = "" if args.json else table(header, (row.cells for row in rows))
    skipped = sum(1 for row in rows if row.skip)
    total = (
        f"{plural(len(rows) - skipped, 'case')} to run and {skipped:,} to skip, "
        f"on {plural(len(planned.cases), 'device')}."
    )
    print_answer(rows, f"{listing}\n\n{total}", as_json=args.json)
    return failed_if(planned.problems)


def dry_run(request: Request, args: Namespace) -> int:
    return show_preview(run_async(lambda: preview(request, line_printer(sys.stderr))), args)
