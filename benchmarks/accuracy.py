"""How often the statistics are right, by seeded simulation, beside other methods on the same data.

    python benchmarks/accuracy.py [--series 1000] [--real FOLDER]

`ruptures` joins the table if it is installed. FOLDER holds mozilla/*.json and otava/*.json.
"""

import argparse
import json
import statistics
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ireebench_async.analysis import paired
from ireebench_async.analysis.intervals import has_converged, median_interval
from ireebench_async.analysis.steps import find_steps

KINDS = ("gaussian", "spiky", "autocorrelated")
Method = Callable[[np.ndarray], list[int]]  # from a series to the indices of its steps
NEAR = 3  # a step counts as found within this many points
LAUNCH_BUDGET = 40


def noise(kind: str, rng: np.random.RandomState, count: int = 100) -> np.ndarray:
    """2% noise. Spikes hit 5% of the points and add 10 to 50%; the autocorrelation is 0.6."""
    values = rng.normal(0, 0.02, count)
    if kind == "autocorrelated":
        for index in range(1, count):
            values[index] = 0.6 * values[index - 1] + 0.8 * values[index]
    if kind == "spiky":
        is_spike = rng.rand(count) < 0.05
        values += np.where(is_spike, rng.uniform(0.1, 0.5, count), 0)
    return 1 + values


def has_step_near(steps: list[int], place: int) -> bool:
    return any(abs(step - place) <= NEAR for step in steps)


def step_scores(method: Method, kind: str, series: int) -> tuple[float, float]:
    """Of 100: flat series with a false alarm, and 5% steps found within three points."""
    rng = np.random.RandomState(KINDS.index(kind))
    alarms = 0
    hits = 0
    for _ in range(series):
        if method(noise(kind, rng)):
            alarms += 1
        place = rng.randint(20, 81)
        values = noise(kind, rng)
        values[place:] *= 1.05
        if has_step_near(method(values), place):
            hits += 1
    return 100 * alarms / series, 100 * hits / series


def ours(values: np.ndarray) -> list[int]:
    return [step.index for step in find_steps(list(values))]


def against_previous_point(values: np.ndarray) -> list[int]:
    changes = abs(values[1:] / values[:-1] - 1)
    return list(np.flatnonzero(changes > 0.05) + 1)


def with_ruptures(values: np.ndarray) -> list[int]:
    import ruptures

    variance = (np.median(abs(np.diff(values))) / 0.954) ** 2
    penalty = 4 * variance * np.log(len(values))
    ends = ruptures.KernelCPD("linear").fit(values).predict(pen=penalty)
    return ends[:-1]  # the last is the end of the series


def methods() -> dict[str, Method]:
    by_name = {"ireebench": ours, "5% against the previous point": against_previous_point}
    if find_spec("ruptures"):
        by_name["ruptures, squared loss"] = with_ruptures
    return by_name


def first_verdict(a: list[float], b: list[float]) -> tuple[str, int]:
    """Looks after each pair, as `ab` does. Returns the verdict and the pairs that it took."""
    for count in range(paired.FEWEST_PAIRS, paired.MOST_PAIRS + 1):
        verdict, _ = paired.judge(a[:count], b[:count])
        if verdict != "inconclusive":
            return verdict, count
    return "inconclusive", paired.MOST_PAIRS


def ab_scores(slowdown: float, trials: int) -> tuple[dict[str, float], float]:
    """Each verdict's share of 100, and the median number of pairs. Launches have 2% noise."""
    rng = np.random.RandomState(7)
    verdicts = []
    pairs = []
    for _ in range(trials):
        a = rng.normal(1, 0.02, paired.MOST_PAIRS)
        b = rng.normal(1, 0.02, paired.MOST_PAIRS) * (1 + slowdown)
        verdict, count = first_verdict(list(a), list(b))
        verdicts.append(verdict)
        pairs.append(count)
    shares = {name: 100 * verdicts.count(name) / trials for name in sorted(set(verdicts))}
    return shares, statistics.median(pairs)


def coverage(spread: float, trials: int) -> tuple[float, float]:
    """Of 100 adaptive intervals, those that hold the true median; and the median launches."""
    rng = np.random.RandomState(3)
    covered = 0
    launches = []
    for _ in range(trials):
        samples: list[float] = []
        while len(samples) < LAUNCH_BUDGET and not has_converged(samples, 0.02):
            samples.append(rng.lognormal(0, spread))
        interval, _ = median_interval(samples, adaptive=True)
        if interval.low <= 1 <= interval.high:
            covered += 1
        launches.append(len(samples))
    return 100 * covered / trials, statistics.median(launches)


def show_steps(series: int) -> None:
    print(
        f"Steps, of 100 series: with a false alarm / 5% steps found ({series} series of 100 points)"
    )
    print(f"  {'':30}" + "".join(f"{kind:>16}" for kind in KINDS))
    for name, method in methods().items():
        row = f"  {name:30}"
        for kind in KINDS:
            alarms, hits = step_scores(method, kind, series)
            row += f"{alarms:9.1f} /{hits:5.1f}"
        print(row)


def show_ab(trials: int) -> None:
    print("\nA/B with 2% noise between launches, of 100 comparisons")
    for slowdown in (0, 0.015, 0.03, 0.05):
        shares, pairs = ab_scores(slowdown, trials)
        print(f"  B is {slowdown:.1%} slower: {shares}; median {pairs:g} pairs")


def show_intervals(trials: int) -> None:
    print(f"\nAdaptive 95% intervals, with a budget of {LAUNCH_BUDGET} launches")
    for spread in (0.005, 0.01, 0.02, 0.05):
        covered, launches = coverage(spread, trials)
        print(f"  {spread:.1%} noise: {covered:.1f} of 100 cover; median {launches:g} launches")


def show_real(folder: Path) -> None:
    print("\nReal series. The labels are another detector's output, not people's verdicts.")
    for path in sorted(folder.glob("*/*.json")):
        document = json.loads(path.read_text())
        values = document["values"]
        labels = document["change_points"]
        steps = find_steps(values)
        places = [step.index for step in steps]
        matched = sum(has_step_near(places, label) for label in labels)
        listed = ", ".join(f"{step.index} ({step.ratio - 1:+.0%})" for step in steps)
        print(
            f"  {path.stem:12} {len(values):5} points, {matched} of labels {labels}; found {listed}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--series", type=int, default=1000)
    parser.add_argument("--real", type=Path)
    options = parser.parse_args()
    show_steps(options.series)
    show_ab(options.series)
    show_intervals(5 * options.series)
    if options.real:
        show_real(options.real)


if __name__ == "__main__":
    main()
