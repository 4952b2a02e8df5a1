"""Every metric, and every study."""

import math
import re
from collections.abc import Iterable, Mapping

from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.core.result import LATENCY, Result
from ireebench_async.core.settings import Settings
from ireebench_async.metrics.base import Metric, Study
from ireebench_async.support.tables import load_table

_MODULES = (
    "latency",
    "peak_memory",
    "module_size",
    "dispatch_count",
    "prefill_rate",
    "decode_rate",
    "first_token",
)
# In the order in which they are taken: those that heat a device most come last.
_STUDY_MODULES = (
    "load",
    "tail",
    "energy",
    "sustained",
)
_OF_EVERY_CASE: dict[str, Metric] = load_table(__package__, "METRIC", _MODULES)
STUDIES: dict[str, type[Study]] = load_table(__package__, "STUDY", _STUDY_MODULES)
STUDY_OF = {metric.name: study for study in STUDIES.values() for metric in study.metrics}
METRICS = _OF_EVERY_CASE | {each.name: each for study in STUDIES.values() for each in study.metrics}


def _plain(name: str) -> str:
    return re.sub(r"[ -]", "_", name.strip().lower())


# People may also type a metric's title, its name without the unit, or its study's name.
_BY_ANY_NAME = {
    **{_plain(metric.title): metric for metric in METRICS.values()},
    **{re.sub(r"_(ns|bytes)$", "", name): metric for name, metric in METRICS.items()},
    **{name: study.metrics[0] for name, study in STUDIES.items()},
    **METRICS,
}


def find_metric(name: str) -> Metric | None:
    return _BY_ANY_NAME.get(_plain(name))


def metric_named(name: str) -> Metric:
    metric = find_metric(name)
    if not metric:
        choices = [*STUDIES, *METRICS]
        raise UsageError(f"there is no metric '{name}'. {suggest(_plain(name), choices)}")
    return metric


def title_of(metric: str) -> str:
    """Also of one that a later release has stored."""
    return METRICS[metric].title if metric in METRICS else metric


def cost_of(metric: str, value: float) -> float:
    """As `Metric.cost`. Of one that a later release has stored, lower is taken to be better."""
    if metric not in METRICS:
        return value
    return METRICS[metric].cost(value)


def metric_names(typed: Iterable[str]) -> tuple[str, ...]:
    """As they are stored, each once. One text may list several."""
    names = (metric_named(name).name for text in typed for name in text.split(","))
    return tuple(dict.fromkeys(names))


def only_metric(settings: Settings) -> str:
    """For a command that has one answer."""
    if len(settings.metrics) > 1:
        raise UsageError("this command goes by one metric. Give --metric once.")
    return next(iter(settings.metrics), LATENCY)


def studies_for(metrics: Iterable[str]) -> list[type[Study]]:
    needed = {STUDY_OF.get(name) for name in metrics}
    return [study for study in STUDIES.values() if study in needed]


def margin_of(metric: str, settings: Settings) -> float:
    margins = {LATENCY: settings.margin, **settings.margins}
    return margins.get(metric, METRICS[metric].margin)


def conditions_of(result: Result, metric: str) -> dict[str, str]:
    """Two values of the metric are comparable when these are equal."""
    study = STUDY_OF.get(metric)
    if study and study.name in result.studies:
        return result.conditions | result.studies[study.name].conditions
    return result.conditions


def sample_count(result: Result, metric: str) -> int | None:
    """How many samples its interval is the range or the order statistics of. None if it is not."""
    if metric not in METRICS or METRICS[metric].is_exact or metric not in result.intervals:
        return None
    study = STUDY_OF.get(metric)
    if not study:
        return sum(not launch.throttled for launch in result.launches) or None
    if study.name not in result.studies:
        return None
    return study.values_behind(result.studies[study.name])


def read_metrics(reported: Mapping[str, float]) -> dict[str, float]:
    """Each metric that one ordinary launch gives a usable value for."""
    values = {name: metric.read(reported) for name, metric in _OF_EVERY_CASE.items()}
    return {name: value for name, value in values.items() if value and 0 < value < math.inf}
