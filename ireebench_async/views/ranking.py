"""Which way of running a model is fastest on a device, or that the noise does not say."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ireebench_async.artifacts.formats.table import ENDINGS
from ireebench_async.core.result import Result

FEWEST_TO_WIN = 3  # below that, two ranges miss each other by chance a third of the time or more


@dataclass(frozen=True)
class Ranking:
    results: list[Result]  # fastest first, then those without a latency
    leaders: list[Result]  # the fastest, and each that cannot be told from it

    @property
    def is_contest(self) -> bool:
        """Whether there is anything to compare."""
        return sum(bool(result.latency_ns) for result in self.results) > 1

    def ratio(self, result: Result) -> float | None:
        """Its latency over the fastest one's."""
        if not self.leaders:
            return None
        best = self.leaders[0].latency_ns
        if not best or not result.latency_ns:
            return None
        return result.latency_ns.median / best.median

    def standing(self, result: Result) -> str:
        leads = any(result is leader for leader in self.leaders)
        if not leads or not self.is_contest:
            return ""
        if len(self.leaders) > 1:
            return "tie"
        return "winner"


def is_sure(result: Result) -> bool:
    """Whether it has enough launches to win or to lose."""
    return sum(not launch.throttled for launch in result.launches) >= FEWEST_TO_WIN


def _median(result: Result) -> float:
    if not result.latency_ns:
        return math.inf
    return result.latency_ns.median


def _keeps_up(result: Result, fastest: Result) -> bool:
    if not result.latency_ns or not fastest.latency_ns:
        return False
    if result.latency_ns.low <= fastest.latency_ns.high:
        return True
    return not (is_sure(result) and is_sure(fastest))


def rank(results: Iterable[Result]) -> Ranking:
    ordered = sorted(results, key=lambda result: (_median(result), result.status, result.case))
    leaders = [result for result in ordered if _keeps_up(result, fastest=ordered[0])]
    return Ranking(ordered, leaders)


def in_order(text: str) -> list[tuple[str, int]]:
    """For sorting, so that seq=16 comes before seq=128."""
    return [(word, int(size or 0)) for word, size in re.findall(r"(?s)(.+?)(?:=(\d+)|$)", text)]


def family_of(model: str) -> str:
    """One model's files, such as m.onnx and m.tflite, are named with their endings."""
    stem, dot, ending = model.rpartition(".")
    if stem and dot + ending.lower() in ENDINGS:
        return stem
    return model


def rankings(results: Iterable[Result]) -> dict[tuple[str, str], Ranking]:
    """By slot (a device or a pool) and model. Each size of a model is a model of its own."""
    groups: defaultdict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in results:
        slot, _ = result.identity
        groups[slot, f"{family_of(result.model)} {result.shape}".strip()].append(result)
    return {
        key: rank(groups[key]) for key in sorted(groups, key=lambda key: (key[0], in_order(key[1])))
    }
