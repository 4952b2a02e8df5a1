"""`--dry-run`: showing what would run where, and why not."""

import sys
from argparse import Namespace
from collections.abc import Collection

from msgspec import Struct

from ireebench_async.artifacts.model_files import files_of
from ireebench_async.cli.running import print_answer, run_async, warn
from ireebench_async.core.case import Case
from ireebench_async.core.secrets import without_secrets
from ireebench_async.core.status import failed_if
from ireebench_async.core.text import listed, plural, size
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
    error: str | None  # that it would fail with
    downloads: dict[str, int | None]  # the bytes of what it still lacks, by address

    @property
    def cells(self) -> list[object]:
        plan = "run"
        if self.skip:
            plan = f"skip: {self.skip}"
        elif self.error:
            plan = f"fail: {self.error}"
        return [self.device, self.case, self.mask or "", self.threads, self.target or "", plan]


def _downloads_of(case: Case, planned: Preview) -> dict[str, int | None]:
    if case.skip or not planned.downloads:
        return {}
    lacking = filter(planned.downloads.__contains__, files_of(case.model))
    return {without_secrets(address): planned.downloads[address] for address in lacking}


def _downloads_in_words(sizes: Collection[int | None]) -> str:
    known = [count for count in sizes if count is not None]
    parts = []
    if known:
        parts.append(f"{size(sum(known))} in {plural(len(known), 'file')}")
    if len(known) < len(sizes):
        parts.append(f"{plural(len(sizes) - len(known), 'file')} of unknown size")
    return f"To download: {listed(parts)}."


def show_preview(planned: Preview, args: Namespace) -> int:
    rows = [
        _Row(
            device,
            case.key,
            mask=case.mask,
            threads=case.threads,
            target=case.target.name if case.target else None,
            skip=case.skip or planned.problems.get(device),
            error=case.error,
            downloads=_downloads_of(case, planned),
        )
        for device, cases in planned.cases.items()
        for case in cases
    ]
    header = ["device", "case", "mask", "threads", "target", "plan"]
    listing = "" if args.json else table(header, (row.cells for row in rows))
    skipped = sum(1 for row in rows if row.skip)
    failing = sum(1 for row in rows if row.error and not row.skip)
    counts = [f"{plural(len(rows) - skipped - failing, 'case')} to run", f"{skipped:,} to skip"]
    if failing:
        counts.append(f"{failing:,} that would fail")
    total = f"{listed(counts)}, on {plural(len(planned.cases), 'device')}."
    if planned.downloads:
        total += f" {_downloads_in_words(planned.downloads.values())}"
    print_answer(rows, f"{listing}\n\n{total}", as_json=args.json)
    for model, why in planned.nowhere.items():
        warn(f"{model} would run nowhere, which fails the run: {why}")
    for pattern in planned.unmatched:
        warn(f"--only {pattern} matches no case, which fails the run")
    return failed_if(planned.problems or failing or planned.unmatched)


def dry_run(request: Request, args: Namespace) -> int:
    return show_preview(run_async(lambda: preview(request, line_printer(sys.stderr))), args)
