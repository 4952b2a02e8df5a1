"""After a sweep: history nominates suspects, and a paired rerun against the last good bytes decides."""

import dataclasses
import statistics
from collections.abc import Awaitable, Callable
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.case import Group, Recipe
from ireebench_async.core.events import Reporter
from ireebench_async.core.key import Side, without_side
from ireebench_async.core.result import Result
from ireebench_async.core.text import plural
from ireebench_async.record.history import History, Point, open_history
from ireebench_async.record.request import Request
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.record.trends import is_selected, software_change
from ireebench_async.record.verdict import VERDICT, Growth, NightlyVerdict, Suspect
from ireebench_async.support.files import to_json, write_atomically
from ireebench_async.workflow.compare import fixed_planner, side_sweep, stored_case, unpooled
from ireebench_async.workflow.run import Outcome

Sweeper = Callable[[RunFolder, str, Request, dict[str, list[Group]]], Awaitable[Outcome]]
_WINDOW = 10
_ALWAYS_SUSPECT = 0.05  # however noisy the series: the A/B is cheap, and a miss is not


@dataclasses.dataclass
class Nominee:
    suspect: Suspect
    result: Result
    baseline: Recipe | None = None

    def pair(self, *, paired: bool) -> Group:
        assert self.baseline and self.result.recipe
        return Group(
            (
                stored_case(self.result, self.baseline, Side.A),
                stored_case(self.result, self.result.recipe, Side.B),
            ),
            paired,
        )


def _level(points: list[Point]) -> tuple[float, float]:
    """The median of the recent points, so that one lucky night is no baseline, and their relative noise."""
    values = [point.median for point in points[-_WINDOW:]]
    steps = [abs(after / before - 1) for before, after in pairwise(values)]
    return statistics.median(values), statistics.median(steps) if len(steps) > 2 else 0.0


def _earlier_points(history: History, result: Result, before: float) -> list[Point]:
    series = history.series_of(result)
    return (
        [point for point in history.points(series.id) if series.accepted <= point.time < before]
        if series
        else []
    )


def nominate(
    history: History, cache: Cache, result: Result, points: list[Point], margin: float
) -> Nominee | None:
    assert result.latency_ns
    tonight, (level, noise) = result.latency_ns.median, _level(points)
    suspect = Suspect(device=result.device, case=result.case, against_history=tonight / level)
    # A slowdown is announced once. From then on the series is watched at its new level, unless it has recovered.
    if known := [at for at, point in enumerate(points) if point.confirmed and at]:
        old, ratio = _level(points[: known[-1]])[0], points[known[-1]].confirmed or 1
        recovered = next(
            (
                at
                for at in range(known[-1] + 1, len(points))
                if points[at].median < old * ratio**0.5
            ),
            None,
        )
        since = points[known[-1]].label
        points = points[recovered or known[-1] :]
        level, noise = _level(points)
        still_slow = recovered is None and tonight >= old * ratio**0.5
    else:
        still_slow = False
    if tonight <= level * (1 + max(margin, min(2 * noise, _ALWAYS_SUSPECT))):
        if not still_slow:
            return None
        suspect.outcome, suspect.against_history = "known", tonight / old
        suspect.note = (
            f"confirmed at {since or 'an earlier run'}. Fix it, or use `ireebench history accept`"
        )
        return Nominee(suspect, result)
    suspect.against_history = tonight / level
    now = Point(0, 0, None, tonight, None, to_json(result.software).decode(), None)
    suspect.note = software_change(points[-1].software, now.software)
    good = [
        point
        for point in reversed(points[-_WINDOW:])
        if point.median <= level * (1 + max(margin, noise))
    ]
    if good[0].fingerprint == result.fingerprint:
        suspect.outcome = "environment"
        return (
            Nominee(suspect, result)
            if suspect.against_history > 1 + max(_ALWAYS_SUSPECT, 4 * noise)
            else None
        )
    for point in good:
        recipe = history.recipe(point.fingerprint)
        if recipe and all(
            cache.blob(d).exists()
            for bundle in recipe.bundles.values()
            for d in bundle.files.values()
        ):
            suspect.last_good = point.label
            return Nominee(suspect, result, recipe)
    suspect.note = "the last good build is no longer in the cache"
    return Nominee(suspect, result)


def _expected_failures(history: History, results: list[Result], verdict: NightlyVerdict) -> None:
    for device, case in ((r.device, r.case) for r in history.expected_failures()):
        named = [
            each
            for each in results
            if is_selected(each.device, [device]) and is_selected(each.case, [case])
        ]
        # A lost device is not the failure that was expected.
        failed = [
            (each.device, each.case)
            for each in named
            if each.status == "failed" and not each.retryable
        ]
        verdict.expected_failures += failed
        if not named:
            verdict.warnings.append(f"the expected failure '{case}' on '{device}' matches no case")
        elif all(each.status == "ok" for each in named):
            verdict.warnings.append(f"'{case}' on '{device}' is expected to fail, and passes")


def _growth(before: Result | None, after: Result | None) -> tuple[Growth, ...]:
    old, new = (
        {each.name: each.time_ns for each in result.dispatches} if result else {}
        for result in (before, after)
    )
    rows = (
        (Growth(name, old.get(name, 0), new.get(name, 0)) for name in new | old)
        if old and new
        else ()
    )
    return tuple(sorted(rows, key=lambda row: row.before_ns - row.after_ns))


async def _sweep_here(
    parent: RunFolder, name: str, request: Request, groups: dict[str, list[Group]]
) -> Outcome:
    return await side_sweep(
        parent,
        name,
        replace(request, devices=unpooled(request.devices, groups)),
        fixed_planner(groups),
    )


async def judge_night(
    outcome: Outcome,
    history_path: Path | None,
    verdict: NightlyVerdict,
    *,
    trace: bool,
    sweeper: Sweeper = _sweep_here,
) -> None:
    folder, request, cache = outcome.folder, outcome.folder.request, Cache()
    with open_history(history_path) as history:
        _expected_failures(history, outcome.results, verdict)
        nominees, new = [], 0
        for result in (result for result in outcome.results if result.latency_ns):
            if not (points := _earlier_points(history, result, request.created)):
                new += 1
            elif nominee := nominate(history, cache, result, points, request.settings.margin):
                nominees.append(nominee)
    if new:  # a history that is lost each night would otherwise pass for ever
        verdict.warnings.append(
            f"{plural(new, 'result')} had nothing earlier in the history to be compared with"
        )
    nominees.sort(key=lambda nominee: -nominee.suspect.against_history)
    verdict.suspects = [nominee.suspect for nominee in nominees]

    async def rerun(
        name: str, chosen: list[Nominee], *, paired: bool, **changes: object
    ) -> Outcome:
        groups: dict[str, list[Group]] = {}
        for nominee in chosen:
            groups.setdefault(nominee.result.device, []).append(nominee.pair(paired=paired))
        fresh = {
            "shard": None,
            "capture_tarball": None,
            "trace": (),
            "dispatches": False,
            "case_budget": None,
        }
        settings = replace(request.settings, **(fresh | changes))
        return await sweeper(
            folder, name, replace(request, command="ab", settings=settings), groups
        )

    slots = {
        device.name: device.slot for device in request.devices
    }  # on the queue, a twin may do the rerun

    if doubted := [nominee for nominee in nominees if nominee.baseline]:
        Reporter(folder.emit).note(
            "info", f"checking {plural(len(doubted), 'suspect')} against the last good build"
        )
        confirm = await rerun(
            "confirm", doubted, paired=True, launches=None, comparisons=len(doubted)
        )
        verdicts = {(slots[each.device], each.case): each for each in confirm.comparisons}
        errors = {
            (slots[each.device], without_side(each.case)): each.error
            for each in confirm.results
            if each.status == "failed"
        }
        for suspect in (nominee.suspect for nominee in doubted):
            if comparison := verdicts.get((slots[suspect.device], Side.B.tag(suspect.case))):
                suspect.ratio = comparison.ratio
                if comparison.verdict != "inconclusive":
                    suspect.outcome = "confirmed" if comparison.verdict == "slower" else "cleared"
            suspect.note = errors.get((slots[suspect.device], suspect.case)) or suspect.note
    write_atomically(folder.path / VERDICT, to_json(verdict, indent=True))
    if guilty := [nominee for nominee in doubted if nominee.suspect.outcome == "confirmed"]:
        explain = await rerun(
            "explain",
            guilty,
            paired=False,
            launches=1,
            dispatches=True,
            trace=(Side.B.tag("*"),) * trace,
        )
        explained = {(slots[each.device], each.case): each for each in explain.results}
        for suspect in (nominee.suspect for nominee in guilty):
            before, after = (
                explained.get((slots[suspect.device], side.tag(suspect.case))) for side in Side
            )
            suspect.dispatches = _growth(before, after)
            suspect.trace = f"explain/{after.trace}" if after and after.trace else None
        write_atomically(folder.path / VERDICT, to_json(verdict, indent=True))


def night_status(outcome: Outcome, verdict: NightlyVerdict) -> int:
    expected = set(verdict.expected_failures)
    failed = any(
        r.status == "failed" and (r.device, r.case) not in expected for r in outcome.results
    )
    return (
        3
        if verdict.confirmed
        else int(bool(failed or outcome.failed_devices or outcome.folder.write_error))
    )


def post_summary(url: str, text: str, verdict: NightlyVerdict, status: int) -> str | None:
    """Returns what went wrong, without the URL, which is usually a secret."""
    import httpx

    try:
        with httpx.Client(timeout=20) as client:
            body = to_json({"text": text, "status": status, "confirmed": verdict.confirmed})
            reply = client.post(url, content=body, headers={"content-type": "application/json"})
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return type(error).__name__
    return None if reply.is_success else f"HTTP {reply.status_code}"
