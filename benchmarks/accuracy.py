"""How often the statistics are right, by seeded simulation, beside other methods on the same data.

    python benchmarks/accuracy.py [--series 1000] [--real FOLDER]

`ruptures` joins the table if it is installed. FOLDER holds mozilla/*.json and otava/*.json.
"""

import argparse
import json
import statistics
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from ireebench_async.analysis import paired
from ireebench_async.analysis.intervals import has_converged, median_interval
from ireebench_async.analysis.steps import find_steps

KINDS = ("gaussian", "spiky", "autocorrelated")
Method = Callable[[np.ndarray], list[int]]


def noise(kind: str, rng: np.random.RandomState, count: int = 100) -> np.ndarray:
    """2% noise. Spikes hit 5% of the points and add 10 to 50%; the autocorrelation is 0.6."""
    values = rng.normal(0, 0.02, count)
    if kind == "autocorrelated":
        for at in range(1, count):
            values[at] = 0.6 * values[at - 1] + 0.8 * values[at]
    if kind == "spiky":
        values += (rng.rand(count) < 0.05) * rng.uniform(0.1, 0.5, count)
    return 1 + values


def step_scores(method: Method, kind: str, series: int) -> tuple[float, float]:
    """Of 100: flat series with a false alarm, and 5% steps found within three points."""
    rng, alarms, found = np.random.RandomState(KINDS.index(kind)), 0, 0
    for _ in range(series):
        alarms += bool(method(noise(kind, rng)))
        at, values = rng.randint(20, 81), noise(kind, rng)
        values[at:] *= 1.05
        found += any(abs(index - at) <= 3 for index in method(values))
    return 100 * alarms / series, 100 * found / series


def ours(values: np.ndarray) -> list[int]:
    return [step.index for step in find_steps(list(values))]


def methods() -> dict[str, Method]:
    found = {
        "ireebench": ours,
        "5% against the previous point": lambda v: list(
            np.flatnonzero(abs(v[1:] / v[:-1] - 1) > 0.05) + 1
        ),
    }
    with suppress(ImportError):
        import ruptures

        def pelt(v: np.ndarray) -> list[int]:
            variance = (np.median(abs(np.diff(v))) / 0.954) ** 2
            return (
                ruptures.KernelCPD("linear").fit(v).predict(pen=4 * variance * np.log(len(v)))[:-1]
            )

        found["ruptures, squared loss"] = pelt
    return found


def ab_scores(slowdown: float, trials: int) -> tuple[dict[str, float], float]:
    """Each verdict's share of 100, and the median number of pairs, with 2% noise between launches."""
    rng, verdicts, pairs = np.random.RandomState(7), [], []
    for _ in range(trials):
        a, b = (list(level * rng.normal(1, 0.02, paired.MOST_PAIRS)) for level in (1, 1 + slowdown))
        for count in range(paired.FEWEST_PAIRS, paired.MOST_PAIRS + 1):
            if (verdict := paired.judge(a[:count], b[:count])[0]) != "inconclusive":
                break
        verdicts.append(verdict)
        pairs.append(count)
    return {
        name: 100 * verdicts.count(name) / trials for name in sorted(set(verdicts))
    }, statistics.median(pairs)


def coverage(spread: float, trials: int) -> tuple[float, float]:
    """Of 100 adaptive intervals, those that hold the true median; and the median number of launches."""
    rng, covered, launches = np.random.RandomState(3), 0, []
    for _ in range(trials):
        samples: list[float] = []
        while len(samples) < 40 and not has_converged(samples, 0.02):
            samples.append(rng.lognormal(0, spread))
        interval = median_interval(samples, adaptive=True)[0]
        covered += interval.low <= 1 <= interval.high
        launches.append(len(samples))
    return 100 * covered / trials, statistics.median(launches)


def show_real(folder: Path) -> None:
    print("\nReal series. The labels are another detector's output, not people's verdicts.")
    for path in sorted(folder.glob("*/*.json")):
        document = json.loads(path.read_text())
        steps = find_steps(document["values"])
        labels = document["change_points"]
        matched = sum(any(abs(step.index - label) <= 3 for step in steps) for label in labels)
        listed = ", ".join(f"{step.index} ({step.ratio - 1:+.0%})" for step in steps)
        print(
            f"  {path.stem:12} {len(document['values']):5} points, {matched} of labels {labels}; found {listed}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--series", type=int, default=1000)
    parser.add_argument("--real", type=Path)
    options = parser.parse_args()
    print(
        f"Steps, of 100 series: with a false alarm / 5% steps found ({options.series} series of 100 points)"
    )
    print(f"  {'':30}" + "".join(f"{kind:>16}" for kind in KINDS))
    for name, method in methods().items():
        print(
            f"  {name:30}"
            + "".join(
                "{:9.1f} /{:5.1f}".format(*step_scores(method, kind, options.series))
                for kind in KINDS
            )
        )
    print("\nA/B with 2% noise between launches, of 100 comparisons")
    for slowdown in (0, 0.05):
        print(
            "  B is {:.0%} slower: {}; median {:g} pairs".format(
                slowdown, *ab_scores(slowdown, options.series)
            )
        )
    print("\nAdaptive 95% intervals, with a budget of 40 launches")
    for spread in (0.005, 0.01, 0.02, 0.05):
        print(
            "  {:.1%} noise: {:.1f} of 100 cover; median {:g} launches".format(
                spread, *coverage(spread, 5 * options.series)
            )
        )
    if options.real:
        show_real(options.real)


if __name__ == "__main__":
    main()
