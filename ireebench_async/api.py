"""The public Python API. These names keep working in later releases; all other modules are private.

Each function does what the command of its name does, and prints nothing. Bad input raises
`UsageError`, and a case that fails is a result. Cancelling cleans the devices up.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from ireebench_async.core.errors import IreebenchError, UsageError
from ireebench_async.core.result import Comparison, Interval, Ratio, Result
from ireebench_async.core.settings import Settings
from ireebench_async.device.selection import Choice
from ireebench_async.record import journal
from ireebench_async.record.request import NightOptions, Request
from ireebench_async.record.verdict import NightlyVerdict
from ireebench_async.suite.suite import Suite, load_suite
from ireebench_async.workflow import ab as comparing
from ireebench_async.workflow import bisect as bisecting
from ireebench_async.workflow import nightly as nights
from ireebench_async.workflow import run as running
from ireebench_async.workflow.builds import ReadyBuilds
from ireebench_async.workflow.conduct import FrontEnd, Outcome
from ireebench_async.workflow.replay import replay_request, stored_results
from ireebench_async.workflow.requests import choose_fleet, new_request

__all__ = [
    "Comparison",
    "Interval",
    "IreebenchError",
    "NightlyVerdict",
    "Ratio",
    "Result",
    "UsageError",
    "ab",
    "bisect",
    "nightly",
    "read_results",
    "replay",
    "run",
]
_Path = str | os.PathLike[str]


def _path(path: _Path | None) -> Path | None:
    return Path(path) if path else None


def _suite(*sources: _Path) -> Suite:
    return load_suite([os.fspath(source) for source in sources])


async def _request(
    command: str,
    suite: Suite,
    devices: Sequence[str],
    devices_file: _Path | None,
    settings: Settings,
) -> Request:
    if settings.launches is not None and settings.launches < 1:
        raise UsageError("launches must be at least 1.")
    choice = Choice(patterns=tuple(devices))
    fleet = await choose_fleet(_path(devices_file), choice, warn=lambda _: None)
    fleet.check_files(settings)
    return new_request(command, fleet, settings, suite)


def _check_written(outcome: Outcome) -> None:
    if outcome.folder.write_error:
        raise IreebenchError(outcome.folder.write_error)


def read_results(folder: _Path) -> list[Result]:
    """Each case of a run once, also while the run is going on."""
    return journal.read_results(Path(folder))


async def run(
    sources: Sequence[_Path] = (),
    *,
    devices: Sequence[str] = (),
    devices_file: _Path | None = None,
    out: _Path | None = None,
    launches: int | None = None,
    verify: bool = True,
    commit: str | None = None,
) -> list[Result]:
    """Benchmark suites or models. The history is left alone."""
    settings = Settings(launches=launches, verify=verify, commit=commit)
    request = await _request("run", _suite(*sources), devices, devices_file, settings)
    outcome = await running.run(request, _path(out), FrontEnd())
    _check_written(outcome)
    return outcome.results


async def ab(
    a: _Path,
    b: _Path,
    *,
    devices: Sequence[str] = (),
    devices_file: _Path | None = None,
    out: _Path | None = None,
) -> list[Comparison]:
    """B over A, for each case on each device. A pair that could not be measured has an `error`."""
    suite_a = _suite(a)
    suite_b = _suite(b)
    request = await _request("ab", suite_b, devices, devices_file, Settings())
    request = comparing.pair_request(request, suite_a, suite_b)
    compared = await comparing.ab(request, _path(out), FrontEnd())
    _check_written(compared.outcome)
    return compared.comparisons


async def bisect(
    modules: Sequence[_Path],
    *,
    devices: Sequence[str] = (),
    devices_file: _Path | None = None,
    out: _Path | None = None,
) -> list[str]:
    """The first slow one of these, oldest first, or the range that holds it.

    Empty if the newest is not slower. Raises `IreebenchError` if that cannot be told.
    """
    if len(modules) < 2:
        raise UsageError("give at least two modules, oldest first.")
    builds = ReadyBuilds([os.fspath(each) for each in modules], list(map(_suite, modules)))
    request = await _request("bisect", builds.example, devices, devices_file, Settings())
    bisected = await bisecting.bisect(request, builds, _path(out), FrontEnd())
    if bisected.problem:
        raise IreebenchError(f"no answer: {bisected.problem}")
    return bisected.first_slow


async def nightly(
    sources: Sequence[_Path] = (),
    *,
    history: _Path,
    devices: Sequence[str] = (),
    devices_file: _Path | None = None,
    out: _Path | None = None,
    launches: int | None = None,
    commit: str | None = None,
) -> NightlyVerdict:
    """Sweep, judge by that history, and write the reports. Nothing is traced."""
    settings = Settings(launches=launches, commit=commit)
    request = await _request("nightly", _suite(*sources), devices, devices_file, settings)
    options = NightOptions(trace=False)
    night = await nights.nightly(request, _path(out), FrontEnd(Path(history)), options)
    _check_written(night.outcome)
    assert night.verdict
    return night.verdict


async def replay(folder: _Path, case: str, *, out: _Path | None = None) -> list[Result]:
    """Repeat a run's results of a case, a model or a pattern, with the same bytes."""
    request = replay_request(Path(folder), stored_results(Path(folder), case, ()))
    outcome = await running.run(request, _path(out), FrontEnd())
    _check_written(outcome)
    return outcome.results
