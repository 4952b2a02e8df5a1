"""Find the first slow build, among ready modules or runs (oldest first) or in a git range."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import Any

from ireebench_async.cli import asked, options, values
from ireebench_async.cli.dry_run import dry_run
from ireebench_async.cli.running import print_json, run_async
from ireebench_async.cli.terminal import prose, run_workflow
from ireebench_async.core.errors import UsageError
from ireebench_async.core.text import printable
from ireebench_async.metrics.table import only_metric
from ireebench_async.record.describe import in_words
from ireebench_async.record.request import Request
from ireebench_async.workflow.bisect import Bisected, bisect
from ireebench_async.workflow.builds import Builds, GitBuilds, ReadyBuilds, RunBuilds, commits_in
from ireebench_async.workflow.reaching import stored_request
from ireebench_async.workflow.sides import is_run_folder, side_in_folder


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="MODULE",
        help="or runs' folders, oldest first; with --git, the models for a build of IREE",
    )
    add = parser.add_argument_group("over a git range").add_argument
    add("--git", metavar="GOOD..BAD")
    add("--repo", type=values.path, default=".", metavar="DIR", help="default: this folder")
    add(
        "--build",
        metavar="COMMAND",
        help="runs in a clone at each commit, "
        "and leaves a model or IREE's programs in $IREEBENCH_OUT",
    )
    options.add_verdicts(parser)
    options.add_sweep(parser)


def _of_runs(args: Namespace) -> tuple[Request, Builds[Any]]:
    if asked.suite_options(args).overrides.keys() - {"only"} or args.iree_build:
        raise UsageError("runs bring their own builds and cases. Choose among those with --only.")
    sides = [
        side_in_folder(Path(source)).narrowed(args.only or (), args.device)
        for source in args.sources
    ]
    builds = RunBuilds(args.sources, sides)
    settings = asked.settings(args, judges_by_metric=True)
    names = {result.device for result in builds.newest}
    request = stored_request("bisect", sides[-1].folders, names, args.devices_file, settings)
    newest = builds.recipes(len(sides) - 1)
    return builds.pair(request, newest, newest), builds


def prepared(args: Namespace) -> tuple[Request, Builds[Any]]:
    if bool(args.git) != bool(args.build):
        raise UsageError("--git and --build go together.")
    chosen = asked.suite_options(args)
    builds: GitBuilds | ReadyBuilds
    are_runs = [is_run_folder(Path(source)) for source in args.sources]
    if args.git:
        commits = run_async(lambda: commits_in(args.repo, args.git))
        builds = GitBuilds(args.repo, commits, args.build, args.sources, chosen)
    elif len(args.sources) < 2:
        raise UsageError(
            "give at least two modules, oldest first, or --git GOOD..BAD with --build COMMAND."
        )
    elif all(are_runs):
        return _of_runs(args)
    elif any(are_runs):
        raise UsageError(
            f"{args.sources[are_runs.index(False)]} is no run's folder, as others are."
        )
    else:
        suites = asked.checked([chosen.load([source]) for source in args.sources], chosen)
        builds = ReadyBuilds(args.sources, suites)
    return asked.request(args, "bisect", builds.example), builds


def _answer(bisected: Bisected, metric: str) -> str:
    slower = in_words("slower", metric)
    if bisected.problem:
        return f"No answer: {bisected.problem}."
    if not bisected.ratio:
        return f"The newest is not {slower} than the oldest."
    if len(bisected.first_slow) == 1:
        which = "The first slow one is"
    else:
        which = "This range could not be split. The first slow one is among"
    lines = [f"The newest is {bisected.ratio - 1:.1%} {slower} than the oldest. {which}:"]
    lines += [f"  {name}" for name in bisected.first_slow]
    if bisected.skipped:
        lines.append(f"Skipped as broken or unclear: {', '.join(bisected.skipped)}")
    return "\n".join(lines)


def main(args: Namespace) -> int:
    request, builds = prepared(args)
    metric = only_metric(request.settings)
    if args.dry_run:
        names = builds.names
        print(
            printable(f"{len(names):,} builds, from {names[0]} to {names[-1]}."), file=prose(args)
        )
        if args.git and not args.sources:
            remark = "Unless the build leaves models, each is measured on these cases."
            print(remark, file=prose(args))
        return dry_run(request, args)
    bisected = run_workflow(args, partial(bisect, request, builds, args.out))
    outcome = bisected.outcome
    if outcome.interrupted:
        return outcome.status
    if args.json:
        print_json(
            {
                "first_slow": bisected.first_slow,
                "ratio": bisected.ratio,
                "skipped": bisected.skipped,
                "error": bisected.problem,
            }
        )
    answer = _answer(bisected, metric)
    print(printable(f"\n{answer}\nResults: {outcome.folder.path}"), file=prose(args))
    if outcome.conclusion.details and not bisected.problem:
        print(outcome.verdict_text, file=prose(args))
    return outcome.status
