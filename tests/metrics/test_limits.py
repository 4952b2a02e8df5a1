from pathlib import Path

import pytest

from ireebench_async.core.errors import UsageError
from ireebench_async.core.result import Interval
from ireebench_async.metrics.limits import misses, read_limits
from ireebench_async.metrics.table import metric_names
from ireebench_async.suite.suite import load_suite
from tests.helpers import MATMUL


def test_a_metric_answers_to_its_study_its_title_and_its_name():
    typed = ["tail", "P99", "p90_ns, load", "Peak memory", "module-size", "energy"]
    names = ("p99_ns", "p90_ns", "load_ns", "peak_memory_bytes", "module_bytes", "energy_j")
    assert metric_names(typed) == names


@pytest.mark.parametrize(
    ("name", "written", "value"),
    [
        ("p99", "20ms", 20e6),
        ("p99", " 1.5 s", 1.5e9),
        ("latency", "250 \u00b5s", 250e3),
        ("p99_ns", 2e7, 2e7),
        ("module_bytes", 5_000_000, 5e6),
        ("peak_memory", "2 MiB", 2**21),
        ("module size", "5mb", 5e6),
        ("dispatch_count", 120, 120),
        ("energy", "30 mJ", 0.03),
    ],
)
def test_a_limit_is_read_in_the_units_that_people_write(name, written, value):
    assert list(read_limits({name: written}).values()) == [pytest.approx(value)]


@pytest.mark.parametrize(
    "written", [20, "20", "20 MB", "1,5 ms", "-1ms", "0ms", "1e999s", True, []]
)
def test_a_limit_that_could_mean_something_else_is_refused(written):
    with pytest.raises(UsageError, match='such as "20 ms"'):
        read_limits({"p99": written})


def test_a_limit_that_cannot_be_checked_is_missed():
    metrics = {"p99_ns": Interval(21e6, 19e6, 30e6), "module_bytes": Interval(5e6, 5e6, 5e6)}
    limits = {"p99_ns": 20e6, "module_bytes": 5e6, "energy_j": 1}
    assert list(misses(limits, metrics, {"energy_j": "no counter"})) == [
        "its p99 is 21.00 ms, over the limit of 20.00 ms, though within the noise",
        "its limit on the energy per call cannot be checked: no counter",
    ]


def test_a_models_own_metrics_and_limits_go_on_top_of_the_files():
    Path("s.toml").write_text(f"""
        metrics = "load"
        limits = {{ p99 = "1ms", module_size = "1MB" }}
        [[models]]
        source = "{MATMUL}"
        metrics = ["Tail"]
        limits.p99_ns = 5
    """)
    (entry,) = load_suite(["s.toml"]).entries
    assert entry.matrix.metrics == ("load_ns", "p99_ns")
    assert entry.matrix.limits == {"module_bytes": 1e6, "p99_ns": 5}


def test_a_misspelt_limit_names_its_place():
    Path("s.toml").write_text(f'[[models]]\nsource = "{MATMUL}"\nlimits.laod = "1s"')
    with pytest.raises(UsageError, match=r"s.toml: model 1: .*'laod'. Did you mean 'load'"):
        load_suite(["s.toml"])
