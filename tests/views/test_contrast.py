import pytest

from ireebench_async.core.result import Launch
from ireebench_async.core.settings import Settings
from ireebench_async.record.contrast import measured_of
from ireebench_async.views.contrast import COLUMNS, headline, lines
from ireebench_async.workflow.compare import Comparing
from ireebench_async.workflow.sides import RunSide
from tests.samples import result


def side(median):
    timed = result(median, launches=(Launch(latency_ns=median),) * 9)
    return RunSide("run", measured_of([timed]))


@pytest.mark.parametrize(("median", "verdict"), [(50, "faster"), (200, "slower")])
def test_a_metric_that_was_not_measured_does_not_borrow_anothers_verdict(median, verdict):
    settings = Settings(metrics=("latency_ns", "energy_j"))
    contrast = Comparing(side(100), side(median), settings).contrast
    assert headline(contrast).endswith(
        "0 better, 0 worse, 0 same, 1 inconclusive in energy per call"
    )
    cells = [line.cells[COLUMNS.index("verdict")] for line in lines(contrast)[0]]
    assert cells == [f"{verdict} in latency", "inconclusive in energy per call"]
