"""A bisection's builds and steps, without a device."""

import subprocess
from pathlib import Path

import pytest

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.cause import Cause
from ireebench_async.core.events import Compared
from ireebench_async.core.result import Comparison, Ratio
from ireebench_async.record.state import RunState
from ireebench_async.workflow.bisect import step_from
from ireebench_async.workflow.builds import GitBuilds, commits_in
from ireebench_async.workflow.requests import SuiteOptions
from tests import samples

RUN = Path("repo/runs/bisection")  # inside the checkout, as it is by default


def git(*arguments):
    author = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run(["git", *author, "-C", "repo", *arguments], check=True)


@pytest.fixture
async def builds():
    RUN.mkdir(parents=True)
    git("init", "-q")
    for text in ("old", "new"):
        Path("repo/m.mlir").write_text(text)
        git("add", "m.mlir")
        git("commit", "-qm", text)
    Path("repo/m.mlir").write_text("work in progress")
    commits = await commits_in(Path("repo"), "HEAD~1..HEAD")
    return GitBuilds(Path("repo"), commits, 'cp m.mlir "$IREEBENCH_OUT"', (), SuiteOptions())


async def built(builds, position):
    (entry,) = (await builds.build(position, Workshop(), RUN)).entries
    return Path(entry.model.source).read_text()


@pytest.mark.parametrize("left", ["checkout", "checkout/.git/objects"])
async def test_a_clone_that_was_cut_short_is_made_again_and_the_checkout_is_spared(builds, left):
    (RUN / left).mkdir(parents=True)
    assert await built(builds, 0) == "old"
    assert Path("repo/m.mlir").read_text() == "work in progress"


async def test_a_killed_checkout_leaves_no_lock_in_the_way_and_the_clone_is_kept(builds):
    await built(builds, 0)
    for name in (".git/index.lock", ".git/HEAD.lock", "object.o"):
        (RUN / "checkout" / name).touch()
    assert await built(builds, 1) == "new"
    assert (RUN / "checkout/object.o").exists()


@pytest.mark.parametrize(
    ("verdict", "cause", "outcome"),
    [
        ("same", Cause.BUDGET, "inconclusive"),
        ("slower", Cause.BUDGET, "slower"),
        ("same", Cause.UNSUPPORTED, "not slower"),
    ],
)
def test_a_step_that_the_budget_cut_short_does_not_clear_a_build(verdict, cause, outcome):
    ratio = Ratio(1.0, 1.0, 1.0)
    found = Comparison(device="phone", verdict=verdict, ratio=ratio, case="m@B", baseline="m@A")
    state = RunState()
    state.apply(Compared(found))
    state.add(samples.result(case="n@B", status="skipped", cause=cause))
    assert step_from(state).outcome == outcome
