"""Report how big models are once compiled, and what is in them."""

import sys
from argparse import ArgumentParser, Namespace
from functools import partial

from ireebench_async.cli import options, values
from ireebench_async.cli.compile import add_matrix, workshop_from
from ireebench_async.cli.running import print_json, run_async
from ireebench_async.core.errors import UsageError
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
        "--budget",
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


def _row(each: Sizes) -> list[object]:
    code = sum(executable.bytes for executable in each.executables) if each.executables else None
    counts = (each.module_bytes, each.gzip_bytes, each.constant_bytes, code, each.transient_bytes)
    return [
        each.model,
        each.target,
        each.variant if each.variant != "default" else "",
        *("" if count is None else size(count) for count in counts),
        len(each.executables) or "",
        each.dispatch_count or "",
        f"{each.compile_seconds:.1f} s" if each.compile_seconds else "",
        "" if each.growth is None else f"{each.growth:+.1%}",
        f"{each.status}: {each.error}" if each.error else "",
    ]


def main(args: Namespace) -> int:
    if args.budget is not None and not args.against:
        raise UsageError("--budget needs --against REPORT.json to compare with.")
    earlier = read_report(args.against) if args.against else []
    if args.per_dispatch:
        args.compile_flag = [*(args.compile_flag or []), "--iree-hal-link-executables=false"]
    suite = options.suite_from(args, args.sources)

    async def measure() -> list[Sizes]:
        shop, cells = (
            workshop_from(args),
            await plan_cells(suite, args.target or ["wasm", "native"]),
        )
        return await build_cells(
            shop,
            suite,
            cells,
            partial(measure_sizes, shop, build=suite.iree_build, keep=args.keep, web=args.web_dir),
        )

    report = with_growth(run_async(measure), earlier)
    if args.csv:
        fields = [name for name in Sizes.__struct_fields__ if name != "executables"]
        rows = (
            [
                *(getattr(each, name) for name in fields),
                len(each.executables),
                " ".join(str(e.bytes) for e in each.executables),
            ]
            for each in report
        )
        write_atomically(args.csv, to_csv([*fields, "executable_count", "executable_bytes"], rows))
    if args.json:
        print_json(report)
    else:
        print(
            table(
                ["model", "target", "variant", *_NUMBERS, "problem"],
                map(_row, report),
                right=_NUMBERS,
            )
        )
        for each in report:
            if len(each.executables) > 1:
                parts = (
                    [e.name, size(e.bytes)]
                    for e in sorted(each.executables, key=lambda e: -e.bytes)
                )
                print(
                    printable(f"\n{each.model} for {each.target}\n")
                    + table(["executable", "size"], parts, right=["size"], indent="  ")
                )
    over = [each for each in report if args.budget is not None and (each.growth or 0) > args.budget]
    for each in over:
        print(
            printable(f"over budget: {each.model} for {each.target} grew by {each.growth:.1%}"),
            file=sys.stderr,
        )
    for each in report if args.against else ():
        if each.status == "ok" and each.growth is None:
            print(
                printable(f"note: {args.against} has nothing on {each.model} for {each.target}"),
                file=sys.stderr,
            )
    return int(bool(over) or any(each.status == "failed" for each in report))
