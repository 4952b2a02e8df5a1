import pytest

from ireebench_async.analysis.settling import Span
from ireebench_async.core.settings import Settings
from ireebench_async.metrics.base import Sample
from ireebench_async.metrics.sustained import SUSTAINED, Sustained, _Curve
from ireebench_async.record.contrast import Match, case_change, measured_of
from tests.samples import result


def sustained(latency_ns, stretches):
    spans = [Span(second, second + 1, latency_ns) for second in range(stretches)]
    findings = Sustained().conclude([Sample(data=_Curve(stretches, spans, []))])
    return result(latency_ns, metrics=findings.metrics, studies={"sustained": findings.studied})


@pytest.mark.parametrize(
    ("stretches", "verdict"), [(2, "inconclusive"), (5, "inconclusive"), (120, "slower")]
)
def test_one_stretch_at_the_end_of_a_curve_decides_nothing(stretches, verdict):
    a = sustained(100, stretches)
    b = sustained(110, stretches)
    sides = (measured_of([a]), measured_of([b]))
    row, _ = case_change(Match(a, b), sides, Settings(metrics=(SUSTAINED,)))
    assert row.verdict == verdict
