"""A whole run, from one pass over its journal."""

from dataclasses import dataclass, field
from pathlib import Path

from ireebench_async.core import events
from ireebench_async.core.hardware import Profile
from ireebench_async.core.result import Comparison, Result
from ireebench_async.record import journal


@dataclass
class Overview:
    folder: Path
    results: list[Result] = field(default_factory=list)
    profiles: dict[str, Profile] = field(default_factory=dict)
    failed_devices: dict[str, str] = field(default_factory=dict)
    never_run: list[tuple[str, str]] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)


def read_overview(folder: Path) -> Overview:
    run = Overview(folder)
    if not (folder / journal.JOURNAL).exists():
        run.results = journal.read_results(folder)
        return run
    results: journal.Results = {}
    planned: set[tuple[str, str]] = set()
    for event in journal.read_events(folder):
        journal.apply(results, event)
        match event:
            case events.RunStarted():
                run.failed_devices.clear()
            case events.Probed():
                run.profiles[event.device] = event.profile
            case events.Planned():
                planned.update((event.slot, key) for key in event.cases)
            case events.DeviceState(state="failed"):
                run.failed_devices[event.device] = event.detail
            case events.Compared():
                run.comparisons.append(event.comparison)
    run.results, run.never_run = list(results.values()), sorted(planned - results.keys())
    return run
