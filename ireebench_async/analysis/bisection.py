"""Finding the first slow build among noisy and broken ones."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal

# Compares a later build with an earlier one, within a margin. `broken` is about the later one.
Step = Literal["slower", "not slower", "inconclusive", "broken"]
Compare = Callable[[int, int, float], Awaitable[tuple[Step, float]]]


@dataclass
class Finding:
    first_slow: list[int] = field(
        default_factory=list
    )  # one build, or the range that could not be split
    ratio: float | None = None
    skipped: list[int] = field(default_factory=list)
    problem: str | None = None


async def find_first_slow(count: int, compare: Compare, margin: float) -> Finding:
    good, slow = 0, count - 1
    step, ratio = await compare(good, slow, margin)
    if step != "slower":
        problems = {
            "broken": "the oldest or the newest build is broken",
            "inconclusive": "the ends could not be told apart",
        }
        return Finding(problem=problems.get(step))
    finding = Finding(ratio=ratio)
    halfway = ratio**0.5 - 1  # each build is on one side of the step or the other
    while untried := [at for at in range(good + 1, slow) if at not in finding.skipped]:
        middle = min(untried, key=lambda at: abs(2 * at - good - slow))
        step, _ = await compare(0, middle, halfway)
        if step == "inconclusive":
            step, _ = await compare(0, middle, halfway)
        if step == "slower":
            slow = middle
        elif step == "not slower":
            good = middle
        else:
            finding.skipped.append(middle)
    # One wrong turn, or a gradual slide, ends at two neighbours with no such step between them.
    if (good, slow) != (0, count - 1) and (await compare(good, slow, halfway))[0] != "slower":
        good, slow = 0, count - 1
    finding.first_slow = list(range(good + 1, slow + 1))
    return finding
