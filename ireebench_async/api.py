"""The public Python API. These names keep working from release to release; all other modules are private."""

import os
from collections.abc import Sequence
from pathlib import Path

from ireebench_async.core.errors import IreebenchError, UsageError
from ireebench_async.core.result import Interval, Result
from ireebench_async.core.settings import Settings
from ireebench_async.device.selection import Choice
from ireebench_async.record import journal
from ireebench_async.suite.suite import load_suite
from ireebench_async.workflow import run as running
from ireebench_async.workflow.conduct import FrontEnd
from ireebench_async.workflow.requests import choose_fleet, new_request

__all__ = ["Interval", "IreebenchError", "Result", "UsageError", "read_results", "run"]
_Path = str | os.PathLike[str]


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
    """Benchmark suites or models as `ireebench run` does, printing nothing and leaving the history alone.

    A failed case is a result. Bad input raises `UsageError`. Cancelling cleans the devices up.
    """
    if launches is not None and launches < 1:
        raise UsageError("launches must be at least 1.")
    suite = load_suite([os.fspath(source) for source in sources])
    fleet = await choose_fleet(
        Path(devices_file) if devices_file else None,
        Choice(patterns=tuple(devices)),
        lambda _: None,
    )
    settings = Settings(launches=launches, verify=verify, commit=commit)
    fleet.check_files(settings)
    outcome = await running.run(
        new_request("run", fleet, settings, suite), Path(out) if out else None, FrontEnd()
    )
    if outcome.folder.write_error:
        raise IreebenchError(outcome.folder.write_error)
    return outcome.results
