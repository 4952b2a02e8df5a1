"""Finding steps in a series of latencies, against the series' own noise.

Spikes are clipped first. Candidate steps then have to earn their place in a model of flat stretches with
AR(1) noise, so that a machine that wanders for a few nights is not taken for one that changed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Series = NDArray[np.float64]
SMALLEST_STEP = 0.025
SHORTEST_STRETCH = 3
_MOST_CANDIDATES = 40
# What a step must add to twice the log-likelihood, by the noise's autocorrelation. Independent noise leaves
# a real step evidence to spare, which is spent on fewer false alarms across a large lab.
_PENALTY = ([0.15, 0.35], [19.0, 13.0])


@dataclass(frozen=True)
class Step:
    index: int  # of the first point at the new level
    ratio: float


def _noise(values: Series) -> float:
    """From neighbours' differences, which one step or spike hardly moves."""
    return max(float(np.median(np.abs(np.diff(values)))) / 0.954, 1e-4)


def _without_spikes(values: Series) -> Series:
    width, limit = 9 if len(values) >= 20 else 5, 3.5 * _noise(values)
    # A running median keeps a step sharp, and outvotes spikes that fill less than half of it.
    level = np.pad(np.median(sliding_window_view(values, width), axis=1), width // 2, mode="edge")
    spikes = np.abs(values - level) > limit
    newest = np.abs(values - np.median(values[-SHORTEST_STRETCH:])) <= limit / 2
    if newest[-SHORTEST_STRETCH:].all():  # the latest points agree with each other: a fresh step
        spikes[-(width // 2 + 1) :] &= ~newest[-(width // 2 + 1) :]
    return np.where(spikes, level, values)


def _best_cut(values: Series, start: int, end: int) -> tuple[float, int]:
    """The cut that removes the most squared error, and how much."""
    if end - start < 2 * SHORTEST_STRETCH:
        return 0.0, start
    part = values[start:end]
    sizes = np.arange(SHORTEST_STRETCH, len(part) - SHORTEST_STRETCH + 1)
    gains = (
        np.cumsum(part - part.mean())[sizes - 1] ** 2 * len(part) / (sizes * (len(part) - sizes))
    )
    return float(gains.max()), start + int(sizes[gains.argmax()])


def _candidates(values: Series) -> list[int]:
    edges, least = [0, len(values)], 6 * _noise(values) ** 2
    while len(edges) < _MOST_CANDIDATES:
        gain, cut = max(_best_cut(values, start, end) for start, end in pairwise(edges))
        if gain < least:
            break
        edges = sorted([*edges, cut])
    return edges


def _fit(values: Series, edges: list[int]) -> tuple[float, float]:
    """The log of the variance that is left unexplained, and the residuals' autocorrelation."""
    lengths = np.diff(edges)
    left = values - np.repeat(np.add.reduceat(values, edges[:-1]) / lengths, lengths)
    rho = min(max(float(left[1:] @ left[:-1]) / (float(left @ left) + 1e-18), 0.0), 0.95)
    fresh = left[1:] - rho * left[:-1]
    variance = (float(fresh @ fresh) + (1 - rho**2) * left[0] ** 2) / len(values)
    return math.log(variance + 1e-9), rho


def _evidence(values: Series, fewer: list[int], more: list[int]) -> float:
    """How far `more` is ahead of `fewer`, in penalties."""
    (cost_fewer, _), (cost_more, rho) = _fit(values, fewer), _fit(values, more)
    # Each fitted level and place uses up a point, which matters in a short series.
    gain = (cost_fewer - cost_more) * max(len(values) - 2 * len(more) + 3, 2)
    return gain / float(np.interp(rho, *_PENALTY)) - (len(more) - len(fewer))


def _relocated(values: Series, edges: list[int]) -> list[int]:
    edges = list(edges)
    for at in range(1, len(edges) - 1):
        edges[at] = _best_cut(values, edges[at - 1], edges[at + 1])[1]
    return edges


def find_steps(latencies: Sequence[float]) -> list[Step]:
    if len(latencies) < 2 * SHORTEST_STRETCH:
        return []
    values = _without_spikes(np.log(np.asarray(latencies, dtype=np.float64)))
    best = edges = _candidates(values)
    while len(edges) > 2:  # drop the weakest step each time, and keep the best model on the way
        edges = min(
            ([*edges[:at], *edges[at + 1 :]] for at in range(1, len(edges) - 1)),
            key=lambda e: _fit(values, e)[0],
        )
        edges = _relocated(values, edges)
        if _evidence(values, edges, best) <= 0:
            best = edges
    levels = [float(np.mean(values[start:end])) for start, end in pairwise(best)]
    steps = (
        Step(index, math.exp(after - before))
        for index, (before, after) in zip(best[1:], pairwise(levels), strict=False)
    )
    return [step for step in steps if abs(math.log(step.ratio)) >= math.log1p(SMALLEST_STEP)]
