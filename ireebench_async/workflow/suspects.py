"""The judgement of one result. The history nominates, and paired reruns decide. Pure.

An inquiry asks for each rerun by yielding the older build, and is sent the answer.
"""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from ireebench_async.core.case import Recipe
from ireebench_async.core.result import Ratio, Result, Verdict
from ireebench_async.metrics.base import Metric
from ireebench_async.record.history import Point
from ireebench_async.record.history_alerts import Alert
from ireebench_async.record.trends import software_change
from ireebench_async.record.verdict import Suspect
from ireebench_async.workflow.baseline import Baseline

_FAR = 1.05  # a suspect however noisy the series: the A/B is cheap, and a miss is not
_JUMP = 1.08  # from the night before, which shows a change while the level lags behind a device
_GRAVE = 1.10  # to leave this much undecided fails the night
_GRAVE_MARGINS = 5  # or this much, of a metric that is noisy by nature
_HARMLESS_MARGINS = 2.5  # a true change of about one margin never gets a verdict
_NOISES_FAR_OUT = 4


class Answer(NamedTuple):
    verdict: Verdict = "inconclusive"
    ratio: Ratio | None = None
    error: str = ""  # why there is no ratio


FindRecipe = Callable[[str | None], Recipe | None]  # by fingerprint, if its files are still there
Questions = Generator[Recipe, Answer, None]


@dataclass(frozen=True)
class Rules:
    metric: Metric
    margin: float
    find_recipe: FindRecipe
    # For a study, whose reruns are dear: an interval that meets the baseline's is in line.
    goes_by_intervals: bool = False


@dataclass
class Ruling:
    suspect: Suspect | None = None
    step: Ratio | None = None  # confirmed, up or down
    against: Point | None = None  # the build that it was last rerun against
    is_undecided: bool = False  # it then stays out of the baseline
    failure: str | None = None  # why, if that fails the night
    fixed: list[Alert] = field(default_factory=list)


class Inquiry:
    def __init__(
        self,
        result: Result,
        point: Point,
        baseline: Baseline,
        alerts: Sequence[Alert],
        rules: Rules,
    ) -> None:
        """`point` is the result's own, and `alerts` are those of its series."""
        self.result = result
        self.point = point
        self.baseline = baseline
        self.alerts = alerts
        self.ruling = Ruling()
        self.metric = rules.metric
        self._rules = rules
        self._cost = rules.metric.cost
        self._margin = max(rules.margin, rules.metric.least_change / baseline.level)
        self._threshold = 1 + self._margin
        self._against_level = self._cost(point.median / baseline.level)
        self._against_last = self._cost(point.median / baseline.points[-1].median)

    @property
    def key(self) -> tuple[str, str, str]:
        return self.result.device, self.result.case, self.metric.name

    @property
    def _is_within_its_noise(self) -> bool:
        return self._rules.goes_by_intervals and self._overlaps_the_baseline()

    @property
    def looks_slower(self) -> bool:
        if self.metric.is_exact:
            return self._against_level > self._threshold
        if self._is_within_its_noise:
            return False
        noisy_threshold = min(1 + 2 * self.baseline.noise, _FAR)
        is_above_level = self._against_level > max(self._threshold, noisy_threshold)
        return is_above_level or self._against_last > max(self._threshold, _JUMP)

    @property
    def _looks_faster(self) -> bool:
        if self.metric.is_exact:
            return 1 / self._against_level > self._threshold
        if self._is_within_its_noise:
            return False
        is_below_level = 1 / self._against_level > max(self._threshold, _FAR)
        return is_below_level or 1 / self._against_last > max(self._threshold, _JUMP)

    @property
    def _is_far_out(self) -> bool:
        return self._against_level > max(_FAR, 1 + _NOISES_FAR_OUT * self.baseline.noise)

    @property
    def fingerprints(self) -> set[str | None]:
        """Of the builds that it may ask for."""
        if self.metric.is_exact:
            return set()
        wanted = {alert.baseline for alert in self.alerts if alert.is_unresolved}
        if self.looks_slower or self._looks_faster:
            wanted |= {point.fingerprint for point in self.baseline.points}
        return wanted

    def first_point_at_new_level(self) -> Point:
        """Tonight's, unless nights that were never judged were there before it."""
        old = self.baseline.level
        new = self.point.median

        def is_at_new_level(point: Point) -> bool:
            return abs(point.median - new) < abs(point.median - old)

        alike = list(takewhile(is_at_new_level, reversed(self.baseline.unjudged)))
        return alike[-1] if alike else self.point

    def questions(self) -> Questions:
        # Both ways: a device that has got faster can hide a build that has got slower.
        if self.looks_slower or self._looks_faster:
            yield from self._compare()
        for alert in self.alerts:
            if alert.is_unresolved and self._may_be_fixed(alert):
                yield from self._check_fix(alert)

    def _is_tonights_build(self, fingerprint: str | None) -> bool:
        return fingerprint == self.point.fingerprint

    def _builds_to_compare(self) -> list[Point]:
        """The last night's, and then the oldest.

        A change that noise hid for one night is in the last night's build already.
        """
        at_hand = [
            point
            for point in self.baseline.points
            if self._is_tonights_build(point.fingerprint)
            or self._rules.find_recipe(point.fingerprint)
        ]
        builds = at_hand[-1:]
        is_far = max(self._against_level, 1 / self._against_level) > _FAR
        if is_far and at_hand and at_hand[0].fingerprint != at_hand[-1].fingerprint:
            builds.append(at_hand[0])
        return builds

    def _compare(self) -> Questions:
        ruling = self.ruling
        suspect = ruling.suspect = Suspect(
            device=self.result.device,
            case=self.result.case,
            against_history=self._against_level,
            note=software_change(self.baseline.points[-1].software, self.point.software),
            metric=self.metric.name,
        )
        if self.metric.is_exact:
            self._rule_without_rerun(suspect)
            return
        builds = self._builds_to_compare()
        if not builds:
            why = "the last good build is no longer in the cache"
            self._leave_undecided(suspect, why, is_failure=self._is_far_out)
            return
        for build in builds:
            recipe = self._rules.find_recipe(build.fingerprint)
            if not recipe or self._is_tonights_build(build.fingerprint):
                continue
            ruling.against = build
            suspect.last_good = build.label
            answer = yield recipe
            suspect.ratio = answer.ratio
            if not self._shows_no_change(answer):
                self._take_answer(suspect, answer)
                return
        self._clear(suspect, has_same_bytes=self._is_tonights_build(builds[0].fingerprint))

    def _rule_without_rerun(self, suspect: Suspect) -> None:
        good = self.ruling.against = self.baseline.typical
        ratio = self.point.median / good.median
        suspect.last_good = good.label
        suspect.note = f"{self.metric.show(good.median)} -> {self.metric.show(self.point.median)}"
        suspect.ratio = Ratio(ratio, ratio, ratio)
        self._take_answer(
            suspect, Answer("slower" if self.looks_slower else "faster", suspect.ratio)
        )

    def _shows_no_change(self, answer: Answer) -> bool:
        if answer.verdict != "inconclusive" or not answer.ratio:
            return answer.verdict == "same"
        worst = max(self._cost(answer.ratio.low), self._cost(answer.ratio.high))
        return worst <= 1 + _HARMLESS_MARGINS * self._rules.margin

    def _take_answer(self, suspect: Suspect, answer: Answer) -> None:
        if not answer.ratio:
            self._leave_undecided(suspect, f"the rerun failed: {answer.error}", is_failure=True)
        elif answer.verdict == "inconclusive":
            grave = max(_GRAVE, self._threshold, 1 + _GRAVE_MARGINS * self.metric.margin)
            is_grave = self._cost(answer.ratio.estimate) >= grave
            self._leave_undecided(suspect, "the rerun was too noisy to tell", is_failure=is_grave)
        else:
            self.ruling.step = answer.ratio
            suspect.outcome = "confirmed" if answer.verdict == "slower" else "improved"

    def _leave_undecided(self, suspect: Suspect, why: str, *, is_failure: bool) -> None:
        suspect.note = why
        if not self.looks_slower:  # a baseline that is too fast only costs reruns
            suspect.outcome = "unconfirmed"
            return
        self.ruling.is_undecided = True
        if is_failure:
            self.ruling.failure = why

    def _clear(self, suspect: Suspect, *, has_same_bytes: bool) -> None:
        suspect.outcome = "cleared"
        if has_same_bytes and self._is_far_out and not self._overlaps_the_baseline():
            suspect.outcome = "environment"
            suspect.ratio = None
            suspect.last_good = None
        elif not (suspect.ratio and self.looks_slower):
            self.ruling.suspect = None

    def _overlaps_the_baseline(self) -> bool:
        typical = self.baseline.typical
        return self.point.low <= typical.high and typical.low <= self.point.high

    def _may_be_fixed(self, alert: Alert) -> bool:
        suspect = self.ruling.suspect
        if suspect and suspect.outcome == "improved":
            return True
        halfway = math.sqrt(self._cost(alert.ratio))
        return self._cost(self.point.median / alert.before) < halfway

    def _check_fix(self, alert: Alert) -> Questions:
        """It is fixed once tonight's build is no slower than the last good one."""
        recipe = self._rules.find_recipe(alert.baseline)
        if self._is_tonights_build(alert.baseline):
            is_fixed = True
        elif recipe and not self.metric.is_exact:
            answer = yield recipe
            is_fixed = answer.verdict == "faster" or self._shows_no_change(answer)
        else:  # the history has to do
            is_fixed = self._cost(self.point.median / alert.before) <= self._threshold
        if is_fixed:
            self.ruling.fixed.append(alert)
