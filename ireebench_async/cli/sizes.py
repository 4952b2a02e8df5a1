"""Report how big models are once compiled, and what is in them."""

import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from ireebench_async.cli import asked, values
from ireebench_async.cli.compile import add_matrix, workshop_from
from ireebench_async.cli.running import print_json, run_async
from ireebench_async.core.errors import UsageError
from ireebench_async.core.status import failed_if
from ireebench_async.core.text import printable, size
from ireebench_async.support.files import write_atomically
from ireebench_async.views.spreadsheet import to_csv
from ireebench_async.views.table import table
from ireebench_async.workflow.compile_matrix import build_cells, plan_cells
from ireebench_async.workflow.sizes import Sizes, measure_sizes, read_report, with_growth

_NUMBERS = [
    "module",
    "gzipped",
    "constants",
    "code",
    "transient",
    "executables",
    "dispatches",
    "compile",
    "growth",
]


def add_arguments(parser: ArgumentParser) -> None:
    add_matrix(parser, "wasm and native")
    add = parser.add_argument
    add("--csv", type=values.path, metavar="FILE", help="also write the report as CSV")
    add(
        "--per-dispatch",
        action="store_true",
        help="keep one executable for each dispatch, and list them",
    )
    add(
        "--against",
        type=values.path,
        metavar="REPORT.json",
        help="an earlier --json report to compare with",
    )
    add(
        "--max-growth",
        "--budget",  # its earlier name. Elsewhere that is a time
        dest="budget",
        type=values.percent,
        metavar="PERCENT",
        help="with --against: exit 1 if a module grew by more",
    )
    add(
        "--keep",
        type=values.path,
        metavar="DIR",
        help="keep the dumped sources, binaries and statistics",
    )
    add("--web-dir", type=values.path, metavar="DIR", help="copy each module and its .gz here")


def _size_cell(count: int | None) -> str:
    return "" if count is None else size(count)


def _row(sizes: Sizes) -> list[object]:
    code_bytes = sum(executable.bytes for executable in sizes.executables)
    return [
        sizes.model,
        sizes.target,
        "" if sizes.variant == "default" else sizes.variant,
        *map(_size_cell, (sizes.module_bytes, sizes.gzip_bytes, sizes.constant_bytes)),
        size(code_bytes) if sizes.executables else "",
        _size_cell(sizes.transient_bytes),
        len(sizes.executables) or "",
        sizes.dispatch_count or "",
        f"{sizes.compile_seconds:.1f} s" if sizes.compile_seconds else "",
        "" if sizes.growth is None else f"{sizes.growth:+.1%}",
        f"{sizes.status}: {sizes.error}" if sizes.error else "",
    ]


def _write_csv(path: Path, report: list[Sizes]) -> None:
    fields = [name for name in Sizes.__struct_fields__ if name != "executables"]
    rows = []
    for sizes in report:
        executable_bytes = " ".join(str(executable.bytes) for executable in sizes.executables)
        plain = [getattr(sizes, name) for name in fields]
        rows.append([*plain, len(sizes.executables), executable_bytes])
    write_atomically(path, to_csv([*fields, "executable_count", "executable_bytes"], rows))


def _print_tables(report: list[Sizes]) -> None:
    header = ["model", "target", "variant", *_NUMBERS, "problem"]
    print(table(header, map(_row, report), right=_NUMBERS))
    for sizes in report:
        if len(sizes.executables) > 1:
            largest_first = sorted(sizes.executables, key=lambda executable: -executable.bytes)
            rows = ([executable.name, size(executable.bytes)] for executable in largest_first)
            print(printable(f"\n{sizes.model} for {sizes.target}"))
            print(table(["executable", "size"], rows, right=["size"], indent="  "))


def _judge_growth(report: list[Sizes], args: Namespace) -> bool:
    """Says what is over the budget, and what could not be compared. True if all are within."""
    within = True
    for sizes in report:
        name = f"{sizes.model} for {sizes.target}"
        if sizes.growth is None and sizes.status == "ok":
            print(printable(f"note: {args.against} has nothing on {name}"), file=sys.stderr)
        elif sizes.growth and args.budget is not None and sizes.growth > args.budget:
            print(printable(f"over budget: {name} grew by {sizes.growth:.1%}"), file=sys.stderr)
            within = False
    if args.budget is not None and all(sizes.growth is None for sizes in report):
        print("--max-growth has judged nothing: no module is in both reports", file=sys.stderr)
        return False
    return within


def main(args: Namespace) -> int:
    if args.budget is not None and not args.against:
        raise UsageError("--max-growth needs --against REPORT.json to compare with.")
    earlier = read_report(args.against) if args.against else []
    if args.per_dispatch:
        args.compile_flag = [*(args.compile_flag or []), "--iree-hal-link-executables=false"]
    suite = asked.suite(args)
    workshop = workshop_from(args)
    sizes_of = partial(
        measure_sizes, workshop, build=suite.iree_build, keep=args.keep, web=args.web_dir
    )

    async def measure() -> list[Sizes]:
        cells = await plan_cells(suite, args.target or ["wasm", "native"])
        return await build_cells(workshop, suite, cells, sizes_of)

    report = with_growth(run_async(measure), earlier)
    if args.csv:
        _write_csv(args.csv, report)
    if args.json:
        print_json(report)
    else:
        _print_tables(report)
    over_budget = args.against and not _judge_growth(report, args)
    return failed_if(over_budget or any(sizes.status == "failed" for sizes in report))
