"""How a case ended, without how it was measured. A run of any size has these in memory."""

import sys
from typing import Literal, Self

from msgspec import Struct

from ireebench_async.core.result import HowItEnded, Interval, Result


class Brief(Struct, HowItEnded, frozen=True, gc=False):
    """Its fields are named as a result's, so that what only needs these can take either."""

    device: str
    pool: str | None
    case: str
    model: str
    status: Literal["ok", "failed", "skipped"]
    cause: str | None
    error: str | None
    fingerprint: str | None
    latency_ns: Interval | None
    trace_error: str | None
    timeline_error: str | None
    absent: tuple[str, ...]  # the metrics that its studies could not give
    is_test: bool  # of IREE's own suites

    @classmethod
    def of(cls, result: Result) -> Self:
        return cls(
            sys.intern(result.device),
            result.pool and sys.intern(result.pool),
            sys.intern(result.case),
            sys.intern(result.model),
            result.status,
            result.cause,
            result.error and sys.intern(result.error),
            result.fingerprint and sys.intern(result.fingerprint),
            result.latency_ns,
            result.trace_error,
            result.timeline_error,
            tuple(name for study in result.studies.values() for name in study.absent),
            result.test is not None,
        )


Ended = Result | Brief
