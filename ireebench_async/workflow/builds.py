"""The builds that a bisection chooses among: ready ones, earlier runs, or a git range."""

import dataclasses
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from msgspec.structs import replace

from ireebench_async.artifacts.formats.table import is_model
from ireebench_async.artifacts.toolchain import BENCHMARK_TOOL, in_build
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Group, Recipe
from ireebench_async.core.errors import UsageError
from ireebench_async.core.key import Side
from ireebench_async.core.result import Identity, Result
from ireebench_async.record.request import Request
from ireebench_async.suite.own_dims import with_own_dims
from ireebench_async.suite.plans import StoredPlan, stored_case
from ireebench_async.suite.suite import Suite
from ireebench_async.support.files import write_atomically
from ireebench_async.support.process import run_program
from ireebench_async.workflow.ab import pair_request
from ireebench_async.workflow.requests import SuiteOptions
from ireebench_async.workflow.sides import RunSide

Built = TypeVar("Built")
_GIT_SECONDS = 600


class BrokenBuild(UsageError):
    """A bisection skips it."""


class Builds(Protocol[Built]):
    @property
    def names(self) -> Sequence[str]:
        """Oldest first."""

    async def build(self, position: int, workshop: Workshop, folder: Path) -> Built:
        """Raises `BrokenBuild`. `folder` is the run's, to build in."""

    def pair(self, request: Request, a: Built, b: Built) -> Request:
        """For one step of the search."""


class _Suites:
    def pair(self, request: Request, a: Suite, b: Suite) -> Request:
        return pair_request(request, a, b)


class RunBuilds:
    """What earlier runs measured, from the cache."""

    def __init__(self, names: Sequence[str], sides: Sequence[RunSide]) -> None:
        self.names = names
        self._sides = sides
        self.folders = sides[-1].folders  # that know how the devices were reached
        ends = [_timed(side) for side in (sides[0], sides[-1])]
        self._identities = sorted(ends[0].keys() & ends[1].keys())
        if not self._identities:
            raise UsageError(f"no case on any device was timed in both {names[0]} and {names[-1]}.")
        # A pool's case goes to the twin that ran it last.
        self.newest = [ends[1][identity] for identity in self._identities]

    async def build(self, position: int, workshop: Workshop, folder: Path) -> list[Recipe]:
        recipes = self._recipes(position)
        if not all(workshop.cache.has_all(recipe.digests) for recipe in recipes):
            raise BrokenBuild(f"{self.names[position]} is skipped: it has left the cache")
        return recipes

    def whole_request(self, request: Request) -> Request:
        """The newest against itself, which has the cases and the devices of every step."""
        newest = self._recipes(len(self._sides) - 1)
        return self.pair(request, newest, newest)

    def _recipes(self, position: int) -> list[Recipe]:
        timed = _timed(self._sides[position])
        recipes = []
        for identity in self._identities:
            recipe = timed[identity].recipe if identity in timed else None
            if not recipe:
                raise BrokenBuild(f"{self.names[position]} is skipped: it has no {identity[1]}")
            recipes.append(recipe)
        return recipes

    def pair(self, request: Request, a: list[Recipe], b: list[Recipe]) -> Request:
        groups: dict[str, list[Group]] = {}
        for result, older, newer in zip(self.newest, a, b, strict=True):
            cases = (stored_case(result, older, Side.A), stored_case(result, newer, Side.B))
            groups.setdefault(result.device, []).append(
                Group(cases, paired=True, spares_same_bytes=True)
            )
        plan = StoredPlan(groups)
        settings = replace(request.settings, comparisons=len(self.newest))
        return replace(
            request, plan=plan, settings=settings, devices=plan.devices_among(request.devices)
        )


def _timed(side: RunSide) -> dict[Identity, Result]:
    return {identity: each for identity, each in side.measured.results.items() if each.intervals}


class ReadyBuilds(_Suites):
    def __init__(self, sources: Sequence[str], suites: Sequence[Suite]) -> None:
        self.names = sources
        self._suites = suites

    async def build(self, position: int, workshop: Workshop, folder: Path) -> Suite:
        return self._suites[position]


async def _git(repo: Path, *arguments: str | Path) -> str:
    done = await run_program(["git", "-C", repo, *arguments], timeout=_GIT_SECONDS)
    if done.status:
        raise UsageError(f"git {arguments[0]} in {repo} {done.problem}")
    return done.text.strip()


async def commits_in(repo: Path, span: str) -> list[str]:
    """GOOD, then each commit up to BAD along first parents."""

    async def commit_of(name: str) -> str:
        return await _git(repo, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")

    good, dots, bad = span.partition("..")
    if not dots or not good:
        raise UsageError(f"--git {span}: write the range as GOOD..BAD.")
    first = await commit_of(good)
    last = await commit_of(bad or "HEAD")
    later = await _git(repo, "rev-list", "--first-parent", "--reverse", f"{first}..{last}")
    if not later:
        raise UsageError(f"--git {span}: that range holds no commit. The older one comes first.")
    return [first, *later.split()]


async def _check_out(repo: Path, clone: Path, commit: str) -> None:
    """A run that was killed may have left the clone in any state."""
    # In half a clone, git would find the repository around it, which may be the user's.
    finished = clone / ".git" / "ireebench-cloned"
    if not finished.exists():
        shutil.rmtree(clone, ignore_errors=True)
        await _git(repo, "clone", "-q", "--shared", "--no-checkout", ".", clone)
        finished.touch()
    for lock in clone.glob(".git/*.lock"):  # the run's folder has one writer
        lock.unlink(missing_ok=True)
    await _git(clone, "checkout", "-qf", "--detach", commit)


def _check_has_programs(out: Path, alternative: str) -> None:
    if not in_build(str(out), "iree-compile") and not in_build(str(out), BENCHMARK_TOOL):
        raise UsageError(
            f"the build left neither {alternative} nor IREE's programs in $IREEBENCH_OUT"
        )


@dataclass(frozen=True)
class GitBuilds(_Suites):
    """Built in a clone that is reused from commit to commit. The user's checkout is left alone."""

    repo: Path
    names: Sequence[str]
    command: str  # leaves models, or IREE's programs, in $IREEBENCH_OUT
    sources: Sequence[str]  # what a build of IREE is measured on
    options: SuiteOptions

    @property
    def example(self) -> Suite:
        """The cases that each is measured on, as far as is known before any is built."""
        return self.options.load(self.sources)

    async def build(self, position: int, workshop: Workshop, folder: Path) -> Suite:
        commit = self.names[position]
        short = commit[:12]
        out = folder.absolute() / "builds" / short
        finished = out.with_suffix(".done")
        if not finished.exists():  # or it was built before a resume
            await self._make(commit, out, workshop, folder.absolute() / "checkout")
            finished.touch()
        try:
            dims = self.options.overrides.get("dims", ())
            return (await with_own_dims(workshop, [self._suite_of(out)], dims))[0]
        except UsageError as error:
            raise BrokenBuild(f"{short} is skipped: {error}") from None

    async def _make(self, commit: str, out: Path, workshop: Workshop, clone: Path) -> None:
        short = out.name
        shutil.rmtree(out, ignore_errors=True)  # what a build that was cut short has left
        out.mkdir(parents=True)
        await _check_out(self.repo, clone, commit)
        workshop.say(f"building {short}")
        env = {"IREEBENCH_OUT": str(out)}
        done = await workshop.run(["sh", "-c", self.command], cwd=clone, env=env)
        write_atomically(out.with_suffix(".log"), done.stdout + done.stderr)
        if done.status:
            raise BrokenBuild(f"{short} is skipped: the build {done.problem}")

    def _suite_of(self, out: Path) -> Suite:
        if models := sorted(str(path) for path in out.iterdir() if is_model(str(path))):
            return self.options.load(models)
        _check_has_programs(out, "a model")
        return dataclasses.replace(self.options, iree_build=str(out)).load(self.sources)


@dataclass(frozen=True)
class StoredSuiteBuilds(GitBuilds):
    """A git range, measured on one case of a suite that a run has stored."""

    suite: Suite

    @classmethod
    def of(
        cls, repo: Path, commits: Sequence[str], command: str, suite: Suite, result: Result
    ) -> "StoredSuiteBuilds":
        entries = tuple(entry for entry in suite.entries if entry.model.name == result.model)
        if not entries:
            raise UsageError(f"the run's suite has no model {result.model}.")
        own = replace(suite, entries=entries, only=(result.case,))
        return cls(repo, commits, command, (), SuiteOptions(), own)

    @property
    def example(self) -> Suite:
        return self.suite

    def _suite_of(self, out: Path) -> Suite:
        model = self.suite.entries[0].model
        namesakes = [path for path in out.iterdir() if path.name == Path(model.source).name]
        if namesakes:
            entries = (
                replace(entry, model=replace(entry.model, source=str(namesakes[0]), sha256=None))
                for entry in self.suite.entries
            )
            return replace(self.suite, entries=tuple(entries))
        _check_has_programs(out, Path(model.source).name)
        return replace(self.suite, iree_build=str(out))
