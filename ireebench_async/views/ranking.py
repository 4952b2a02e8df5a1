"""Which way of running a model is fastest on a device, or that the noise does not say."""

from collections.abc import Iterable
from dataclasses import dataclass

from ireebench_async.core.result import Result

_FEWEST_TO_WIN = 3  # below that, two ranges miss each other by chance a third of the time or more


@dataclass(frozen=True)
class Ranking:
    results: list[Result]  # fastest first, then those without a latency
    leaders: list[Result]  # the fastest, and each whose interval overlaps its interval

    def ratio(self, result: Result) -> float | None:
        best = self.leaders[0].latency_ns if self.leaders else None
        return result.latency_ns.median / best.median if result.latency_ns and best else None

    def standing(self, result: Result) -> str:
        if sum(each.status == "ok" for each in self.results) < 2 or not any(
            result is each for each in self.leaders
        ):
            return ""
        return "winner" if len(self.leaders) == 1 else "tie"


def is_sure(result: Result) -> bool:
    return sum(not launch.throttled for launch in result.launches) >= _FEWEST_TO_WIN


def rank(results: Iterable[Result]) -> Ranking:
    ordered = sorted(
        results, key=lambda result: result.latency_ns.median if result.latency_ns else float("inf")
    )
    if not ordered or not (best := ordered[0].latency_ns):
        return Ranking(ordered, [])

    leaders = [
        result
        for result in ordered
        if result.latency_ns
        and (result.latency_ns.low <= best.high or not (is_sure(result) and is_sure(ordered[0])))
    ]
    return Ranking(ordered, leaders)


def rankings(results: Iterable[Result]) -> dict[tuple[str, str], Ranking]:
    """By device (or pool) and model."""
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        groups.setdefault((result.identity[0], result.model), []).append(result)
    return {key: rank(group) for key, group in sorted(groups.items())}
