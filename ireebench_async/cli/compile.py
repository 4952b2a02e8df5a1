"""Compile models for several targets and variants, in parallel, into the cache."""

import sys
import time
from argparse import ArgumentParser, Namespace

from msgspec import Struct

from ireebench_async.artifacts.targets import TARGETS
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.cli import asked, options, values
from ireebench_async.cli.running import print_answer, run_async
from ireebench_async.core.settings import Settings
from ireebench_async.core.status import failed_if
from ireebench_async.core.text import printable
from ireebench_async.views.table import table
from ireebench_async.workflow.compile_matrix import Cell, build_cells, place_module, plan_cells


def add_matrix(parser: ArgumentParser, default_targets: str) -> None:
    parser.add_argument("sources", nargs="+", metavar="MODEL | SUITE.toml")
    parser.add_argument(
        "--target",
        action="extend",
        nargs="+",
        metavar="T",
        help=f"native, {', '.join(TARGETS)}, or as in cuda:sm_89 (default: {default_targets})",
    )
    parser.add_argument(
        "--jobs",
        "-j",
        type=values.count(1024),
        metavar="N",
        help="default: what the cores and memory allow",
    )
    options.add_choice(parser)
    options.add_inputs(parser)
    options.add_build(parser, several_variants=True)
    options.add_json(parser)


def workshop_from(args: Namespace) -> Workshop:
    timeout = args.compile_timeout or Settings().compile_timeout
    return Workshop(
        timeout=timeout, jobs=args.jobs, say=lambda text: print(printable(text), file=sys.stderr)
    )


def add_arguments(parser: ArgumentParser) -> None:
    add_matrix(parser, "native")
    parser.add_argument("--out", type=values.path, metavar="DIR", help="also copy the modules here")


class _Row(Struct):
    model: str
    target: str
    variant: str
    status: str
    module: str | None
    cached: bool
    error: str | None
    export: str | None  # the route out of PyTorch

    @property
    def cells(self) -> list[object]:
        status = "cached" if self.cached else self.status
        if self.export:
            status += f", through {self.export}"
        return [self.model, self.target, self.variant, status, self.module or self.error]


def main(args: Namespace) -> int:
    suite = asked.suite(args)
    workshop = workshop_from(args)
    started = time.time()

    async def row_for(cell: Cell) -> _Row:
        module = str(place_module(workshop, cell, args.out)) if cell.module else None
        cached = bool(cell.module and cell.module.compiled_at < started)
        route = cell.module.route if cell.module else None
        names = (cell.name, cell.target.name, cell.variant.name)
        return _Row(*names, cell.status, module, cached, cell.error, route)

    async def compile_all() -> list[_Row]:
        cells = await plan_cells(suite, args.target or ["native"])
        return await build_cells(workshop, suite, cells, row_for)

    rows = run_async(compile_all)
    header = ["model", "target", "variant", "status", "module"]
    print_answer(rows, table(header, (row.cells for row in rows)), as_json=args.json)
    return failed_if(any(row.status == "failed" for row in rows))
