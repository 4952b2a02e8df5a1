"""Find the first slow build, among ready modules or runs (oldest first) or in a git range."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ireebench_async.cli import asked, options, values
from ireebench_async.cli.again import resumed_request
from ireebench_async.cli.dry_run import dry_run
from ireebench_async.cli.running import print_json, run_async, warn
from ireebench_async.cli.terminal import prose, run_workflow
from ireebench_async.core.errors import UsageError
from ireebench_async.core.text import printable
from ireebench_async.metrics.table import only_metric
from ireebench_async.record.describe import in_words
from ireebench_async.record.request import BisectOptions, GitRange, Request
from ireebench_async.workflow.bisect import Bisected, bisect, resume_bisect
from ireebench_async.workflow.builds import Builds, GitBuilds, ReadyBuilds, RunBuilds, commits_in
from ireebench_async.workflow.conduct import FrontEnd
from ireebench_async.workflow.reaching import stored_request
from ireebench_async.workflow.requests import SuiteOptions
from ireebench_async.workflow.sides import is_run_folder, narrowed_sides, side_in_folder


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="MODULE",
        help="or runs' folders, oldest first; with --git, the models for a build of IREE",
    )
    options.add_resume(parser.add_argument)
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


def _git_builds(git: GitRange, commits: Sequence[str], sources: Sequence[str]) -> GitBuilds:
    chosen = SuiteOptions(git.overrides, git.iree_build, cache(warn))
    return GitBuilds(Path(git.repo), commits, git.command, sources, chosen)


def _run_builds(own: BisectOptions) -> RunBuilds:
    sides = [side_in_folder(Path(run)) for run in own.runs]
    return RunBuilds(own.names, narrowed_sides(sides, own.only, own.on))


def _stored_builds(request: Request) -> Builds[Any]:
    own = request.bisect
    assert own
    if own.git:
        return _git_builds(own.git, own.names, request.sources)
    if own.runs:
        return _run_builds(own)
    return ReadyBuilds(own.names, own.suites)


def _of_runs(args: Namespace) -> tuple[Request, Builds[Any]]:
    has_other_cases = asked.suite_options(args).overrides.keys() - {"only"}
    if has_other_cases or args.iree_build or args.tag or args.shard:
        raise UsageError(
            "runs bring their own builds and cases. Choose among those with --only and --device."
        )
    own = BisectOptions(
        names=tuple(args.sources),
        runs=tuple(map(os.path.abspath, args.sources)),
        only=tuple(args.only or ()),
        on=tuple(args.device),
    )
    builds = _run_builds(own)
    settings = asked.settings(args, judges_by_metric=True)
    names = {result.device for result in builds.newest}
    request = stored_request("bisect", builds.folders, names, args.devices_file, settings)
    return replace(builds.whole_request(request), bisect=own), builds


def _of_commits(args: Namespace) -> tuple[Request, Builds[Any]]:
    chosen = asked.suite_options(args)
    commits = run_async(lambda: commits_in(args.repo, args.git))
    git = GitRange(
        repo=os.path.abspath(args.repo),
        command=args.build,
        overrides=chosen.overrides,
        iree_build=chosen.iree_build,
        typed_in=os.getcwd(),
    )
    builds = _git_builds(git, commits, args.sources)
    request = asked.request(args, "bisect", builds.example)
    return replace(request, bisect=BisectOptions(names=tuple(commits), git=git)), builds


def _of_modules(args: Namespace) -> tuple[Request, Builds[Any]]:
    chosen = asked.suite_options(args)
    suites = asked.checked([chosen.load([source]) for source in args.sources], chosen)
    own = BisectOptions(names=tuple(args.sources), suites=tuple(suites))
    request = replace(asked.request(args, "bisect", suites[-1]), bisect=own)
    return request, _stored_builds(request)


def _resumed(args: Namespace) -> tuple[Request, Builds[Any]]:
    named = [*args.sources, *filter(None, [args.git, args.build])]
    request = resumed_request(Namespace(**vars(args) | {"sources": named}), "bisect")
    own = request.bisect
    assert own
    if own.git and own.git.typed_in != os.getcwd():
        raise UsageError(f"{args.resume} has paths from {own.git.typed_in}. Resume it there.")
    return request, _stored_builds(request)


def prepared(args: Namespace) -> tuple[Request, Builds[Any]]:
    asked.warn_of_idle(args, ("jsonl", "capture_tarball"), "each step has a folder of its own")
    if args.resume:
        return _resumed(args)
    if bool(args.git) != bool(args.build):
        raise UsageError("--git and --build go together.")
    if args.git:
        return _of_commits(args)
    if len(args.sources) < 2:
        raise UsageError(
            "give at least two modules, oldest first, or --git GOOD..BAD with --build COMMAND."
        )
    are_runs = [is_run_folder(Path(source)) for source in args.sources]
    if all(are_runs):
        return _of_runs(args)
    if any(are_runs):
        odd_one = args.sources[are_runs.index(False)]
        raise UsageError(f"{odd_one} is no run's folder, as others are.")
    return _of_modules(args)


async def bisect_as_asked(
    args: Namespace, request: Request, builds: Builds[Any], front_end: FrontEnd
) -> Bisected:
    if args.resume:
        return await resume_bisect(args.resume, builds, front_end)
    return await bisect(request, builds, args.out, front_end)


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
    bisected = run_workflow(args, partial(bisect_as_asked, args, request, builds))
    outcome = bisected.outcome
    if outcome.interrupted:
        print(f"\n{outcome.verdict_text}", file=prose(args))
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
