"""How a search's seconds are shared between compiles, races and the claim. Pure."""

import math
from collections.abc import Sequence
from statistics import mean

from ireebench_async.core.tuning import Trial

FEWEST_CLAIM_PAIRS = 6
_MOST_CLAIM_PAIRS = 60
_CLAIM_SHARE = 0.1  # of a search's time, where that gives more than the fewest pairs
_CLOSING_SHARE = 0.4  # at most this much is kept for finding what each choice is worth
_ROUND_TO_START = 0.85  # a round starts if this much of a usual one fits
_FEWEST_RACE_LAUNCHES = 2
_MOST_RACE_LAUNCHES = 12
_SHORTEST_RACE_SECONDS = 3.0
_SLOW_CALL_NS = 100e6  # a launch of such a model times one call, and not three
_ROUNDS_REMEMBERED = 3


def repetitions_for(latency_ns: float | None) -> int:
    return 3 if latency_ns and latency_ns < _SLOW_CALL_NS else 1


def launch_deadline(default: Trial) -> float:
    """A candidate that takes longer hangs, or might as well."""
    return max(15, round(10 * default.launch_seconds))


def compile_deadline(default_seconds: float) -> float:
    return max(45, round(6 * default_seconds))


def race_launches(launch_seconds: float, runners: int, compile_seconds: float) -> int:
    """The most that each gets. To be surer costs little beside the compiles."""
    seconds = max(_SHORTEST_RACE_SECONDS, compile_seconds)
    count = int(seconds / max(launch_seconds * runners, 1e-3))
    return min(max(count, _FEWEST_RACE_LAUNCHES), _MOST_RACE_LAUNCHES)


class Pace:
    """Times are by one clock, in seconds."""

    def __init__(self, start: float, end: float) -> None:
        self.end = end
        self._whole = end - start
        self._rounds: list[float] = []

    def note_round(self, seconds: float) -> None:
        self._rounds.append(seconds)

    @property
    def _round_seconds(self) -> float:
        return mean(self._rounds[-_ROUNDS_REMEMBERED:] or [0.0])

    def search_ends(self, pair_seconds: float) -> float:
        """Early enough for the claim, where one launch of each of its cases takes that long."""
        wanted = min(_CLAIM_SHARE * self._whole, _MOST_CLAIM_PAIRS * pair_seconds)
        return self.end - max(wanted, FEWEST_CLAIM_PAIRS * pair_seconds)

    def has_time_for_a_round(self, now: float, pair_seconds: float) -> bool:
        return self.search_ends(pair_seconds) - now > _ROUND_TO_START * self._round_seconds

    def is_closing(self, now: float, pair_seconds: float, unproven: int, width: int) -> bool:
        """Whether the time that is left is needed to try the best without its unproven choices."""
        # One round more, to drop together those that turn out to be useless.
        rounds = math.ceil(unproven / width) + 1 + _ROUND_TO_START
        needed = min(rounds * self._round_seconds, _CLOSING_SHARE * self._whole)
        return self.search_ends(pair_seconds) - now < needed

    def claim_pairs(self, now: float, pair_seconds: float) -> int:
        count = int((self.end - now) / max(pair_seconds, 1e-3))
        return min(max(count, FEWEST_CLAIM_PAIRS), _MOST_CLAIM_PAIRS)


def noise_of(latencies: Sequence[float]) -> float:
    """How well the fastest launch is borne out by the next."""
    fastest = sorted(latencies)[:2]
    return fastest[-1] / fastest[0] - 1
