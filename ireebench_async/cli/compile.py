"""Compile models for several targets and variants, in parallel, into the cache."""

import sys
import time
from argparse import ArgumentParser, Namespace

from ireebench_async.artifacts.targets import TARGETS
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.cli import options, values
from ireebench_async.cli.running import print_json, run_async
from ireebench_async.core.settings import Settings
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


def main(args: Namespace) -> int:
    suite, started = options.suite_from(args, args.sources), time.time()

    async def compile_all() -> list[dict[str, object]]:
        shop = workshop_from(args)

        async def row(cell: Cell) -> dict[str, object]:
            return {
                "model": cell.model.name,
                "target": cell.target.name,
                "variant": cell.variant.name,
                "status": cell.status,
                "module": str(place_module(shop, cell, args.out)) if cell.module else None,
                "cached": bool(cell.module and cell.module.compiled_at < started),
                "error": cell.error,
            }

        return await build_cells(
            shop, suite, await plan_cells(suite, args.target or ["native"]), row
        )

    rows = run_async(compile_all)
    if args.json:
        print_json(rows)
    else:
        cells = (
            [
                r["model"],
                r["target"],
                r["variant"],
                "cached" if r["cached"] else r["status"],
                r["module"] or r["error"],
            ]
            for r in rows
        )
        print(table(["model", "target", "variant", "status", "module"], cells))
    return int(any(row["status"] == "failed" for row in rows))
