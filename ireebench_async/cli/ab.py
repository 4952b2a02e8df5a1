"""Compare two models, modules, variants or IREE builds by interleaved pairs of launches, until it is clear."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from functools import partial

from ireebench_async.cli import options
from ireebench_async.cli.planning import dry_run
from ireebench_async.cli.running import print_json
from ireebench_async.cli.sweeping import conduct, prose, remember
from ireebench_async.core.errors import UsageError
from ireebench_async.core.key import Side
from ireebench_async.core.result import Comparison
from ireebench_async.record.describe import describe_comparison
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.suite.suite import Suite
from ireebench_async.views.table import table
from ireebench_async.workflow.compare import (
    all_comparisons,
    compare_suites,
    for_pairs,
    pair_planner,
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s A [B] [flags]"
    parser.add_argument(
        "sides",
        nargs="+",
        metavar="A [B]",
        help="models, modules or suites. Without B, A is on both sides",
    )
    add = parser.add_argument_group("what differs between the sides").add_argument
    for side in "ab":
        add(f"--{side}-variant", metavar="NAME")
        add(f"--{side}-build", metavar="DIR", help=f"the IREE build of side {side.upper()}")
        add(
            f"--{side}-flag",
            action="append",
            default=[],
            metavar="=FLAG",
            help="a compiler flag; repeatable",
        )
    options.add_margin(parser)
    options.add_sweep(parser)


def _side(args: Namespace, side: str, source: str) -> Suite:
    variant, build, flags = (
        getattr(args, f"{side}_{name}") for name in ("variant", "build", "flag")
    )
    own = {
        "variant": [variant] if variant else args.variant,
        "iree_build": build or args.iree_build,
        "compile_flag": [*(args.compile_flag or []), *flags],
    }
    return options.suite_from(Namespace(**vars(args) | own), [source])


def comparison_table(comparisons: Sequence[Comparison]) -> str:
    return table(
        ["device", "case", "B against A"],
        ([c.device, Side.B.untag(c.case), describe_comparison(c)] for c in comparisons),
    )


def main(args: Namespace) -> int:
    if len(args.sides) > 2:
        raise UsageError("ab compares two things. For more, use `run` or `bisect`.")
    a, b = _side(args, "a", args.sides[0]), _side(args, "b", args.sides[-1])
    request = for_pairs(options.request_from(args, b, "ab"), "ab")
    if args.dry_run:
        return dry_run(request, args, partial(pair_planner, a=a, b=b))
    outcome, interrupted = conduct(
        RunFolder.create(args.out, request), args, lambda each: compare_suites(each, a, b)
    )
    remember(outcome, args)
    comparisons = all_comparisons(outcome)
    if args.json:
        print_json(comparisons)
    print(f"\n{comparison_table(comparisons)}\n\nResults: {outcome.folder.path}", file=prose(args))
    return interrupted or (
        3 if any(each.verdict == "slower" for each in comparisons) else outcome.status
    )
