"""Find the first slow build, among ready modules (oldest first) or in a git range."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ireebench_async.analysis.bisection import Finding
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.cli import options, values
from ireebench_async.cli.planning import dry_run
from ireebench_async.cli.running import print_json, run_async
from ireebench_async.cli.sweeping import conduct, prose
from ireebench_async.core.errors import UsageError
from ireebench_async.core.text import printable
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.suite.suite import Suite
from ireebench_async.workflow.bisect import bisect, built_models, commits_in, git_builds
from ireebench_async.workflow.compare import for_pairs
from ireebench_async.workflow.run import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="MODULE",
        help="oldest first; with --git, the models for a build of IREE",
    )
    add = parser.add_argument_group("over a git range").add_argument
    add("--git", metavar="GOOD..BAD")
    add("--repo", type=values.path, default=".", metavar="DIR", help="default: this folder")
    add(
        "--build",
        metavar="COMMAND",
        help="runs in a clone at each commit, and leaves a model or IREE's programs in $IREEBENCH_OUT",
    )
    options.add_margin(parser)
    options.add_sweep(parser)


def main(args: Namespace) -> int:
    if bool(args.git) != bool(args.build):
        raise UsageError("--git and --build go together.")
    if not args.git and len(args.sources) < 2:
        raise UsageError(
            "give at least two modules, oldest first, or --git GOOD..BAD with --build COMMAND."
        )
    names: list[str] = (
        run_async(lambda: commits_in(args.repo, args.git)) if args.git else args.sources
    )
    suites = (
        [options.suite_from(args, args.sources)]
        if args.git
        else [options.suite_from(args, [name]) for name in names]
    )
    request = for_pairs(options.request_from(args, suites[-1], "bisect"), "bisect")
    if args.dry_run:
        print(
            f"{len(names):,} builds, from {printable(names[0])} to {printable(names[-1])}.",
            file=prose(args),
        )
        if args.git and not args.sources:
            print(
                "Unless the build leaves models, each is measured on these cases.", file=prose(args)
            )
        return dry_run(request, args)
    folder = RunFolder.create(args.out, request)
    found: list[Finding] = []

    async def ready(_: Workshop, at: int) -> Suite:
        return suites[at]

    def suite_of(out: Path) -> Suite:
        if models := built_models(out):
            return options.suite_from(args, models)
        return options.suite_from(Namespace(**vars(args) | {"iree_build": str(out)}), args.sources)

    async def work(_: Outcome) -> None:
        found.append(
            await bisect(
                folder,
                names,
                git_builds(folder, args.repo, names, args.build, suite_of) if args.git else ready,
            )
        )

    if interrupted := conduct(folder, args, work)[1]:
        return interrupted
    (finding,) = found
    first_slow, skipped = (
        [names[at] for at in sorted(each)] for each in (finding.first_slow, finding.skipped)
    )
    if args.json:
        print_json(
            {
                "first_slow": first_slow,
                "ratio": finding.ratio,
                "skipped": skipped,
                "error": finding.problem,
            }
        )
    if finding.ratio:
        which = (
            "The first slow one is"
            if len(first_slow) == 1
            else "This range could not be split. The first slow one is among"
        )
        text = (
            f"The newest is {finding.ratio - 1:.1%} slower than the oldest. {which}:\n  "
            + "\n  ".join(first_slow)
        )
        text += f"\nSkipped as broken or unclear: {', '.join(skipped)}" * bool(skipped)
    else:
        text = (
            f"No answer: {finding.problem}."
            if finding.problem
            else "The newest is not slower than the oldest."
        )
    print(printable(f"\n{text}\nResults: {folder.path}"), file=prose(args))
    return 3 if first_slow else int(finding.problem is not None)
