"""IREE's own tests as tables: each golden beside its measurement, and what passed untimed."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ireebench_async.core.result import Held, Result
from ireebench_async.metrics.goldens import show, show_interval, title_of_golden, updated_value
from ireebench_async.record.describe import what_passed
from ireebench_async.views.metrics import MetricTable
from ireebench_async.views.ranking import in_order

_HEADER = ["device", "test", "by", "measured", "golden", "limit", "verdict", "updated value"]


def _row(device: str, name: str, held: Held) -> list[str]:
    golden = held.golden
    assert held.measured
    stated = ["", ""]
    if golden.value is not None and golden.limit is not None:
        stated = [show(golden, golden.value), show(golden, golden.limit)]
    verdict: str = held.verdict
    if verdict == "not judged" and golden.doubt:
        verdict += f": {golden.doubt}"
    measured = show_interval(golden, held.measured)
    update = f"{golden.key} = {updated_value(held)}"
    return [device, name, title_of_golden(golden), measured, *stated, verdict, update]


def named_tests(results: Sequence[Result]) -> list[tuple[str, Result]]:
    """Each by its model's name, unless that has other cases on the device."""
    tests = [result for result in results if result.test]
    tests.sort(key=lambda result: (in_order(result.device), in_order(result.case)))
    counts = Counter((result.device, result.model) for result in tests)
    return [(it.case if counts[it.device, it.model] > 1 else it.model, it) for it in tests]


def suite_tables(results: Sequence[Result]) -> Iterator[MetricTable]:
    tests = named_tests(results)
    passed = [[it.device, name, what_passed(it)] for name, it in tests if it.is_untimed]
    if passed:
        yield MetricTable("Passed, and not timed", ["device", "test", "how"], passed)
    goldens = [
        _row(result.device, name, held)
        for name, result in tests
        if result.test
        for held in result.test.goldens
        if held.measured
    ]
    if goldens:
        yield MetricTable("Goldens", _HEADER, goldens)
