"""Compare two models, modules, variants or IREE builds by interleaved pairs of launches, until it
is clear."""

from argparse import ArgumentParser, Namespace
from functools import partial

from ireebench_async.cli import asked, options
from ireebench_async.cli.dry_run import dry_run
from ireebench_async.cli.running import print_json
from ireebench_async.cli.terminal import prose, run_workflow
from ireebench_async.core.errors import UsageError
from ireebench_async.core.key import Side
from ireebench_async.record.describe import describe_comparison
from ireebench_async.views.table import table
from ireebench_async.workflow.ab import ab, pair_request
from ireebench_async.workflow.requests import SuiteOptions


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
    options.add_verdicts(parser)
    options.add_sweep(parser)


def _one_side(
    shared: SuiteOptions, variant: str | None, build: str | None, flags: list[str]
) -> SuiteOptions:
    overrides = dict(shared.overrides)
    if variant:
        overrides["variants"] = [variant]
    if flags:
        overrides["compile_flags"] = [*overrides.get("compile_flags", []), *flags]
    return SuiteOptions(overrides, build or shared.iree_build)


def main(args: Namespace) -> int:
    if len(args.sides) > 2:
        raise UsageError("ab compares two things. For more, use `run` or `bisect`.")
    shared = asked.suite_options(args)
    a = _one_side(shared, args.a_variant, args.a_build, args.a_flag).load(args.sides[:1])
    b = _one_side(shared, args.b_variant, args.b_build, args.b_flag).load(args.sides[-1:])
    a, b = asked.checked([a, b], shared)
    for suite, flags in ((a, args.a_flag), (b, args.b_flag)):
        if flags:
            asked.check_overrides([suite], {"compile_flags": flags})
    request = pair_request(asked.request(args, "ab", b), a, b)
    if args.dry_run:
        return dry_run(request, args)
    compared = run_workflow(args, partial(ab, request, args.out))
    if args.json:
        print_json(compared.comparisons)
    rows = (
        [comparison.device, Side.B.untag(comparison.case), describe_comparison(comparison)]
        for comparison in compared.comparisons
    )
    verdicts = table(["device", "case", "B against A"], rows)
    outcome = compared.outcome
    print(f"\n{verdicts}\n\nResults: {outcome.folder.path}", file=prose(args))
    print(outcome.verdict_text, file=prose(args))
    return outcome.status
