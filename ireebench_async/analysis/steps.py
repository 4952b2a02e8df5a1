"""Finding steps in a series of latencies, against the series' own noise.

Spikes are clipped first. Candidate steps then have to earn their place in a model of flat stretches
with AR(1) noise, so that a machine that wanders for a few nights is not taken for one that changed.

A model is a list of edges: 0, the index of each step, and the length of the series. All the work is
on logarithms, so that a step is a ratio.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Series = NDArray[np.float64]
SMALLEST_STEP = 0.025
SHORTEST_STRETCH = 3
_MOST_EDGES = 40
# Under normal noise, the median distance between two points is this many standard deviations.
_MEDIAN_DISTANCE = 0.954
_LEAST_NOISE = 1e-4
_SPIKE_DEVIATIONS = 3.5
_CANDIDATE_VARIANCES = 6  # the squared error that a cut must remove to be considered
_MOST_AUTOCORRELATION = 0.95
# What a step must add to twice the log-likelihood, by the noise's autocorrelation. Independent
# noise leaves a real step evidence to spare, which is spent on fewer false alarms in a large lab.
_PENALTY_AUTOCORRELATIONS = (0.15, 0.35)
_PENALTIES = (19.0, 13.0)
# What it is worth to place a step this far from where it is. Exactly right is best.
_NEARNESS = (1.0, 1.0, 1.0, 1.15, 1.0, 1.0, 1.0)


@dataclass(frozen=True)
class Step:
    index: int  # of the first point at the new level
    ratio: float


class _Cut(NamedTuple):
    """Cuts compare by their gain first."""

    gain: float  # the squared error that it removes
    position: int


class _Fit(NamedTuple):
    cost: float  # the log of the variance that is left unexplained
    autocorrelation: float  # of the residuals


def find_steps(latencies: Sequence[float]) -> list[Step]:
    if len(latencies) < 2 * SHORTEST_STRETCH:
        return []
    values = _without_spikes(np.log(np.asarray(latencies, dtype=np.float64)))
    edges = _settled(values, _best_model(values))
    levels = [float(np.mean(values[start:end])) for start, end in pairwise(edges)]
    steps = []
    for index, (before, after) in zip(edges[1:-1], pairwise(levels), strict=True):
        ratio = math.exp(after - before)
        if abs(math.log(ratio)) >= math.log1p(SMALLEST_STEP):
            steps.append(Step(index, ratio))
    return steps


def _noise(values: Series) -> float:
    """The standard deviation, from neighbours' differences, which a step or spike hardly moves."""
    distance = float(np.median(np.abs(np.diff(values))))
    return max(distance / _MEDIAN_DISTANCE, _LEAST_NOISE)


def _without_spikes(values: Series) -> Series:
    width = 9 if len(values) >= 20 else 5
    limit = _SPIKE_DEVIATIONS * _noise(values)
    # A running median keeps a step sharp, and outvotes spikes that fill less than half of it.
    medians = np.median(sliding_window_view(values, width), axis=1)
    level = np.pad(medians, width // 2, mode="edge")
    is_spike = np.abs(values - level) > limit

    # It would also outvote a step near the end. Where the latest points agree, they are spared.
    latest_level = np.median(values[-SHORTEST_STRETCH:])
    agrees_with_latest = np.abs(values - latest_level) <= limit / 2
    if agrees_with_latest[-SHORTEST_STRETCH:].all():
        tail = width // 2 + 1
        is_spike[-tail:] &= ~agrees_with_latest[-tail:]
    return np.where(is_spike, level, values)


def _best_model(values: Series) -> list[int]:
    """Drop the weakest candidate again and again, and keep the best model on the way."""
    edges = _candidates(values)
    best = edges
    while len(edges) > 2:
        edges = _relocated(values, _without_weakest(values, edges))
        if _evidence(values, fewer=edges, more=best) <= 0:
            best = edges
    return best


def _candidates(values: Series) -> list[int]:
    """A model with steps to spare, made by taking the best cut again and again."""
    edges = [0, len(values)]
    least_gain = _CANDIDATE_VARIANCES * _noise(values) ** 2
    while len(edges) < _MOST_EDGES:
        cut = max(_best_cut(values, start, end) for start, end in pairwise(edges))
        if cut.gain < least_gain:
            break
        edges = sorted([*edges, cut.position])
    return edges


def _gains(part: Series, rho: float) -> Series:
    """The squared error that a step removes, for each place that leaves two whole stretches.

    The error is what the point before does not predict, so under wandering noise a step's own jump
    counts for more than the level after it.
    """
    first_weight = math.sqrt(1 - rho**2)
    surprises = np.concatenate([[first_weight * part[0]], part[1:] - rho * part[:-1]])
    # What a level of 1 adds to them. A step of 1 adds 1 at its place, and this after it.
    lasting = 1 - rho
    level = np.full(len(part), lasting)
    level[0] = first_weight
    level_squares = float(level @ level)
    residuals = surprises - level * float(level @ surprises) / level_squares

    places = np.arange(SHORTEST_STRETCH, len(part) - SHORTEST_STRETCH + 1)
    later_count = len(part) - places - 1
    later_sums = residuals.sum() - np.cumsum(residuals)[places]
    step_with_residuals = residuals[places] + lasting * later_sums
    step_with_level = lasting + lasting**2 * later_count
    step_squares = 1 + lasting**2 * later_count
    return np.asarray(step_with_residuals**2 / (step_squares - step_with_level**2 / level_squares))


def _best_cut(values: Series, start: int, end: int, rho: float = 0.0) -> _Cut:
    if end - start < 2 * SHORTEST_STRETCH:
        return _Cut(0.0, start)
    gains = _gains(values[start:end], rho)
    return _Cut(float(gains.max()), start + SHORTEST_STRETCH + int(gains.argmax()))


def _settled(values: Series, edges: list[int]) -> list[int]:
    """Each step amid the places where it may be. The likeliest alone can be a lucky jump."""
    fit = _fit(values, edges)
    edges = list(edges)
    for index in range(1, len(edges) - 1):
        start = edges[index - 1]
        gains = _gains(values[start : edges[index + 1]], fit.autocorrelation)
        chances = np.exp((gains - gains.max()) / (2 * math.exp(fit.cost)))
        nearby = np.convolve(np.pad(chances, len(_NEARNESS) // 2), _NEARNESS, mode="valid")
        edges[index] = start + SHORTEST_STRETCH + int(nearby.argmax())
    return edges


def _without_weakest(values: Series, edges: list[int]) -> list[int]:
    models = (edges[:index] + edges[index + 1 :] for index in range(1, len(edges) - 1))
    return min(models, key=lambda model: _fit(values, model).cost)


def _relocated(values: Series, edges: list[int]) -> list[int]:
    """Each step moved to the best place between its neighbours."""
    rho = _fit(values, edges).autocorrelation
    edges = list(edges)
    for index in range(1, len(edges) - 1):
        edges[index] = _best_cut(values, edges[index - 1], edges[index + 1], rho).position
    return edges


def _fit(values: Series, edges: list[int]) -> _Fit:
    lengths = np.diff(edges)
    levels = np.add.reduceat(values, edges[:-1]) / lengths
    residuals = values - np.repeat(levels, lengths)
    # The tiny terms here and below are for a perfect fit, which leaves no residuals.
    rho = float(residuals[1:] @ residuals[:-1]) / (float(residuals @ residuals) + 1e-18)
    rho = min(max(rho, 0.0), _MOST_AUTOCORRELATION)
    # What the point before does not predict. The first point has none before it.
    surprises = residuals[1:] - rho * residuals[:-1]
    squares = float(surprises @ surprises) + (1 - rho**2) * residuals[0] ** 2
    return _Fit(math.log(squares / len(values) + 1e-9), rho)


def _evidence(values: Series, fewer: list[int], more: list[int]) -> float:
    """How far `more` is ahead of `fewer`, in penalties, after paying one for each extra step."""
    simple = _fit(values, fewer)
    detailed = _fit(values, more)
    # Each fitted level and place uses up a point, which matters in a short series.
    steps = len(more) - 2
    free_points = max(len(values) - (2 * steps + 1), 2)
    gain = (simple.cost - detailed.cost) * free_points
    penalty = np.interp(detailed.autocorrelation, _PENALTY_AUTOCORRELATIONS, _PENALTIES)
    return gain / float(penalty) - (len(more) - len(fewer))
