"""The public Python API. The names here keep working in later releases; all else is private.

Each function does what the command of its name does, takes its flags as keywords, and prints
nothing. Bad input raises `UsageError`, and a case that fails is a result. Cancelling cleans the
devices up.
"""

from ireebench_async.api.commands import ab, bisect, compare, nightly, replay, run, tune
from ireebench_async.api.plain import plain as _plain
from ireebench_async.api.plain import plain_iterator as _plain_iterator
from ireebench_async.api.reading import events, read_alerts, read_history, read_results, rows
from ireebench_async.api.values import Event, Finished, HistoryPoint
from ireebench_async.core.difference import CaseChange, Contrast
from ireebench_async.core.errors import IreebenchError, UsageError
from ireebench_async.core.result import Comparison, Interval, Ratio, Result
from ireebench_async.core.tuning import Tuned
from ireebench_async.record.verdict import AlertGroup, NightlyVerdict

ab_sync = _plain(ab)
bisect_sync = _plain(bisect)
compare_sync = _plain(compare)
events_sync = _plain_iterator(events)
nightly_sync = _plain(nightly)
replay_sync = _plain(replay)
run_sync = _plain(run)
tune_sync = _plain(tune)

__all__ = [
    "AlertGroup",
    "CaseChange",
    "Comparison",
    "Contrast",
    "Event",
    "Finished",
    "HistoryPoint",
    "Interval",
    "IreebenchError",
    "NightlyVerdict",
    "Ratio",
    "Result",
    "Tuned",
    "UsageError",
    "ab",
    "ab_sync",
    "bisect",
    "bisect_sync",
    "compare",
    "compare_sync",
    "events",
    "events_sync",
    "nightly",
    "nightly_sync",
    "read_alerts",
    "read_history",
    "read_results",
    "replay",
    "replay_sync",
    "rows",
    "run",
    "run_sync",
    "tune",
    "tune_sync",
]
