"""What a follow-up job works on: stored results, and whether their bytes are still at hand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import get_args

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.result import Result
from ireebench_async.metrics.table import METRICS
from ireebench_async.record.history import History
from ireebench_async.record.history_jobs import Action, Target
from ireebench_async.record.history_runs import Run

# The worst of an alert's cases stand for it. Each costs minutes of a device.
MOST_TARGETS: dict[Action, int] = {"confirm": 12, "rerun": 12, "trace": 2, "bisect": 1}
_NEEDS_AN_EARLIER_BUILD = ("confirm", "bisect")


@dataclass(frozen=True)
class Subject:
    metric: str
    run: Run
    result: Result
    good_run: Run | None
    good: Result | None


def is_at_hand(result: Result | None) -> bool:
    return bool(result and result.recipe and Cache().has_all(result.recipe.digests))


def subject_of(history: History, target: Target) -> Subject | None:
    run = history.runs.numbered(target.run)
    good_run = history.runs.numbered(target.good_run)
    place = (target.case, target.device, target.pool)
    result = history.runs.result(run, *place) if run else None
    if not run or not result:
        return None
    good = history.runs.result(good_run, *place) if good_run else None
    return Subject(target.metric, run, result, good_run, good)


def obstacle(action: Action, subject: Subject | None) -> str | None:
    """Why that cannot be done, if it cannot."""
    if not subject or not subject.result.recipe:
        return "nothing was launched, or the history does not say what"
    if subject.metric not in METRICS:
        return f"this release does not know the metric {subject.metric}"
    if not is_at_hand(subject.result):
        return "its files are no longer in this machine's cache"
    if action not in _NEEDS_AN_EARLIER_BUILD:
        return None
    if METRICS[subject.metric].is_exact:
        return f"the {METRICS[subject.metric].title} is exact, so a rerun would add nothing"
    if not subject.good:
        return "there is no earlier build to hold it against"
    if not is_at_hand(subject.good):
        return "the earlier build is no longer in this machine's cache"
    return None


def feasible(
    history: History, action: Action, targets: Sequence[Target]
) -> tuple[list[Target], str | None]:
    """The first few that it can be done for, each case once. If there are none, why."""
    return _feasible(action, targets, partial(subject_of, history))


def obstacles_by_action(history: History, targets: Sequence[Target]) -> dict[Action, str | None]:
    """Why each can be done for none of them. A subject is looked up once."""
    find = cache(partial(subject_of, history))
    return {action: _feasible(action, targets, find)[1] for action in get_args(Action)}


def _feasible(
    action: Action, targets: Sequence[Target], find: Callable[[Target], Subject | None]
) -> tuple[list[Target], str | None]:
    chosen: dict[tuple[str, str], Target] = {}
    obstacles = []
    for target in targets[: 4 * MOST_TARGETS["confirm"]]:
        if why := obstacle(action, find(target)):
            obstacles.append(why)
        else:
            chosen.setdefault((target.pool or target.device, target.case), target)
        if len(chosen) == MOST_TARGETS[action]:
            break
    if not chosen:
        return [], obstacles[0]
    return list(chosen.values()), None


def builds_between(history: History, subject: Subject) -> list[tuple[Run, Result]]:
    """From the good one to the subject's own, with each other build that was timed between."""
    assert subject.good_run
    assert subject.good
    result = subject.result
    builds = [(subject.good_run, subject.good)]
    for run, each in history.runs.over_time(result.device, result.case, subject.metric):
        is_new = each.fingerprint not in (builds[-1][1].fingerprint, result.fingerprint)
        if subject.good_run.time < run.time < subject.run.time and is_new and each.status == "ok":
            builds.append((run, each))
    return [*builds, (subject.run, result)]


def folders_of(subjects: Sequence[Subject]) -> list[Path]:
    """Those that are still there, the latest last."""
    runs = sorted({subject.run for subject in subjects}, key=lambda run: run.time)
    return list(filter(None, (run.folder for run in runs)))
