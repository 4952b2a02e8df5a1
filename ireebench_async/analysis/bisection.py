"""Finding the first slow build among noisy and broken ones."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Step:
    """What comparing a later build with an earlier one showed. `broken` is about the later one."""

    outcome: Literal["slower", "not slower", "inconclusive", "broken"]
    ratio: float | None = None  # when it is slower


# Takes the earlier build, the later one, and the margin.
Compare = Callable[[int, int, float], Awaitable[Step]]


@dataclass
class Finding:
    # One build, or the range that could not be split.
    first_slow: list[int] = field(default_factory=list)
    ratio: float | None = None
    skipped: list[int] = field(default_factory=list)
    problem: str | None = None


async def find_first_slow(count: int, compare: Compare, margin: float) -> Finding:
    oldest = 0
    newest = count - 1
    step = await compare(oldest, newest, margin)
    ratio = step.ratio
    if step.outcome == "broken":
        return Finding(problem="the oldest or the newest build is broken")
    if step.outcome == "inconclusive":
        return Finding(problem="the ends could not be told apart")
    if step.outcome != "slower" or not ratio:
        return Finding()

    halfway = ratio**0.5 - 1  # each build is on one side of the step or the other
    good = oldest
    slow = newest
    skipped: list[int] = []
    while True:
        middle = _nearest_to_middle(good, slow, skipped)
        if middle is None:
            break
        step = await compare(oldest, middle, halfway)
        if step.outcome == "inconclusive":
            step = await compare(oldest, middle, halfway)
        if step.outcome == "slower":
            slow = middle
        elif step.outcome == "not slower":
            good = middle
        else:
            skipped.append(middle)

    # One wrong turn, or a gradual slide, ends at two neighbours with no such step between them.
    if (good, slow) != (oldest, newest):
        step = await compare(good, slow, halfway)
        if step.outcome != "slower":
            good = oldest
            slow = newest
    return Finding(first_slow=list(range(good + 1, slow + 1)), ratio=ratio, skipped=skipped)


def _nearest_to_middle(good: int, slow: int, skipped: list[int]) -> int | None:
    untried = [build for build in range(good + 1, slow) if build not in skipped]
    middle = (good + slow) / 2
    return min(untried, key=lambda build: abs(build - middle), default=None)
