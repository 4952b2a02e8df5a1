"""What every metric must do, and the toy one too."""

import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.errors import UsageError
from ireebench_async.metrics.table import METRICS, STUDIES, metric_named, read_metrics, studies_for
from tests.toys import toy_metric

each_metric = pytest.mark.parametrize(
    "metric", [*METRICS.values(), toy_metric.METRIC], ids=lambda metric: metric.name
)
positive = st.floats(1e-3, 1e15)


@each_metric
def test_it_says_what_it_is(metric):
    assert re.fullmatch(r"[a-z][a-z0-9_]*", metric.name)
    assert metric.title
    assert metric.unit
    assert 0 < metric.margin < 1


@each_metric
@given(latency=positive)
def test_it_makes_do_with_a_latency_alone(metric, latency):
    value = metric.read({"latency_ns": latency})
    assert value is None or value > 0


@each_metric
@given(value=positive)
def test_a_value_is_shown_with_a_unit(metric, value):
    assert re.fullmatch(r"[\d.,e+-]+ \S+", metric.show(value))


@each_metric
@given(value=positive)
def test_its_cost_rises_as_it_gets_worse(metric, value):
    worse = value * 2 if metric.better == "lower" else value / 2
    assert metric.cost(worse) == pytest.approx(2 * metric.cost(value))
    assert metric.cost(metric.cost(value)) == pytest.approx(value)


@pytest.mark.parametrize("peak", [0, -1, math.nan, math.inf])
def test_a_value_that_has_no_ratio_is_unknown(peak):
    reported = {"latency_ns": 5.0, "peak_memory_bytes": peak, "no_metric": 1}
    assert read_metrics(reported) == {"latency_ns": 5.0}


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(UsageError, match="Did you mean 'latency_ns'"):
        metric_named("latenzy_ns")


@pytest.mark.parametrize("study", STUDIES.values(), ids=list(STUDIES))
def test_a_study_is_asked_for_by_its_name_or_by_any_of_its_metrics(study):
    assert metric_named(study.name) is study.metrics[0]
    for metric in study.metrics:
        assert studies_for([metric_named(metric.title).name]) == [study]
        assert metric.name not in read_metrics({"latency_ns": 1, metric.name: 1})
    assert study().sample_count(None) >= 1
