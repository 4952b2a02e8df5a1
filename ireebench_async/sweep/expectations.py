"""A case that has run, against what its suite expects: limits, goldens, or a failure."""

from msgspec.structs import replace

from ireebench_async.core.case import Case
from ireebench_async.core.cause import Cause
from ireebench_async.core.result import LATENCY, Result
from ireebench_async.core.settings import Settings
from ireebench_async.metrics import goldens
from ireebench_async.metrics.limits import misses


def _failed(result: Result, cause: Cause, why: str) -> Result:
    """A failure has no latency. Its other numbers stay, to show what went wrong."""
    return replace(
        result,
        status="failed",
        cause=cause.value,
        error=why,
        latency_ns=None,
        items_per_s=None,
        metrics={name: each for name, each in result.metrics.items() if name != LATENCY},
    )


def held_to_its_suite(result: Result, case: Case, settings: Settings) -> Result:
    absent = {name: why for study in result.studies.values() for name, why in study.absent.items()}
    missed = list(misses(case.limits, result.metrics, absent))
    test = case.model.test
    if test and result.test:
        counted = [launch for launch in result.launches if not launch.throttled]
        held = goldens.hold(test, counted, result.metrics, adaptive=settings.launches is None)
        result = replace(result, test=replace(result.test, goldens=held))
        missed += [goldens.miss_in_words(each) for each in held if each.verdict == "missed"]
        if test.must_fail:
            why = f"it passes, and {test.file} expects it to fail. Take it off that list"
            return _failed(result, Cause.UNEXPECTED_PASS, why)
    if missed:
        return _failed(result, Cause.GOLDEN, "; ".join(missed))
    return result
