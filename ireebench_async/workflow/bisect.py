"""Bisecting over ready modules, or over a git range with a build command."""

import math
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ireebench_async.analysis.bisection import Finding, Step, find_first_slow
from ireebench_async.artifacts.formats.table import ENDINGS
from ireebench_async.artifacts.toolchain import BENCHMARK_TOOL, in_build
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.errors import DeviceError, UsageError
from ireebench_async.core.events import Reporter
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.suite.suite import Suite
from ireebench_async.support.files import write_atomically
from ireebench_async.support.process import run_program
from ireebench_async.workflow.compare import pair_planner, side_sweep
from ireebench_async.workflow.run import open_workshop

Builds = Callable[[Workshop, int], Awaitable[Suite | None]]  # None for one that does not build


async def bisect(folder: RunFolder, names: list[str], builds: Builds) -> Finding:
    request, report = folder.request, Reporter(folder.emit)
    shop, steps = open_workshop(request.settings, folder.emit), 0

    async def compare(earlier: int, later: int, margin: float) -> tuple[Step, float]:
        nonlocal steps
        a, b = [
            await shop.cache.once(("bisect", at), partial(builds, shop, at))
            for at in (earlier, later)
        ]
        if not a or not b:
            return "broken", math.nan
        steps += 1
        report.note("info", f"step {steps}: {names[later]} against {names[earlier]}")
        own = replace(
            request,
            suite=b,
            settings=replace(request.settings, margin=margin, capture_tarball=None),
        )
        outcome = await side_sweep(folder, f"step{steps}", own, await pair_planner(shop, own, a, b))
        if outcome.failed_devices and not outcome.comparisons:
            raise DeviceError(
                "; ".join(f"{name}: {why}" for name, why in outcome.failed_devices.items())
            )
        if slower := [
            each.ratio.estimate
            for each in outcome.comparisons
            if each.verdict == "slower" and each.ratio
        ]:
            return "slower", max(slower)
        if not outcome.comparisons or any(result.status == "failed" for result in outcome.results):
            return "broken", math.nan
        return "inconclusive" if any(
            each.verdict == "inconclusive" for each in outcome.comparisons
        ) else "not slower", math.nan

    return await find_first_slow(len(names), compare, request.settings.margin)


async def _git(repo: Path, *arguments: str | Path) -> str:
    done = await run_program(["git", "-C", repo, *arguments], timeout=600)
    if done.status:
        raise UsageError(f"git {arguments[0]} in {repo} {done.problem}")
    return done.text


async def commits_in(repo: Path, span: str) -> list[str]:
    """GOOD, then each commit up to BAD along first parents."""
    good, dots, bad = span.partition("..")
    if not dots or not good:
        raise UsageError(f"--git {span}: write the range as GOOD..BAD.")
    first, last = [
        (
            await _git(
                repo, "rev-parse", "--verify", "--end-of-options", f"{end or 'HEAD'}^{{commit}}"
            )
        ).strip()
        for end in (good, bad)
    ]
    if not (
        later := (
            await _git(repo, "rev-list", "--first-parent", "--reverse", f"{first}..{last}")
        ).split()
    ):
        raise UsageError(f"--git {span}: that range holds no commit. The older one comes first.")
    return [first, *later]


def git_builds(
    folder: RunFolder,
    repo: Path,
    commits: list[str],
    command: str,
    suite_of: Callable[[Path], Suite],
) -> Builds:
    """Builds in a clone of its own, reused from commit to commit. The user's checkout is never touched."""
    clone = (folder.path / "checkout").absolute()

    async def build(shop: Workshop, at: int) -> Suite | None:
        out = (folder.path / "builds" / commits[at][:12]).absolute()
        out.mkdir(parents=True)
        if not clone.exists():
            await _git(repo, "clone", "-q", "--shared", "--no-checkout", ".", clone)
        await _git(clone, "checkout", "-qf", "--detach", commits[at])
        shop.say(f"building {commits[at][:12]}")
        done = await shop.run(["sh", "-c", command], cwd=clone, env={"IREEBENCH_OUT": str(out)})
        write_atomically(out.with_suffix(".log"), done.stdout + done.stderr)
        try:
            if done.status:
                raise UsageError(f"the build {done.problem}")
            return suite_of(out)
        except UsageError as error:
            Reporter(folder.emit).note("warning", f"{commits[at][:12]} is skipped: {error}")
            return None

    return build


def built_models(out: Path) -> list[str]:
    """The models that a build command left. None if it left an IREE build."""
    models = sorted(str(path) for path in out.iterdir() if path.suffix in ENDINGS)
    if not models and not (
        in_build(str(out), "iree-compile") or in_build(str(out), BENCHMARK_TOOL)
    ):
        raise UsageError("the build left neither a model nor IREE's programs in $IREEBENCH_OUT")
    return models
