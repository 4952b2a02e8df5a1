"""Settings that no case of a suite would use."""

from collections.abc import Iterator

from ireebench_async.artifacts.formats.table import FORMATS, format_of
from ireebench_async.core.errors import UsageError
from ireebench_async.core.settings import Settings
from ireebench_async.core.text import listed
from ireebench_async.metrics.sustained import SUSTAINED
from ireebench_async.runtime.table import RUNTIMES
from ireebench_async.suite.suite import Suite
from ireebench_async.support.config import Table


def unused_overrides(suite: Suite, overrides: Table) -> Iterator[tuple[str, str]]:
    """Each key from the command line that changes nothing, with the reason."""
    names = {name for entry in suite.entries for name in entry.matrix.runtimes}
    used = {key for name in names for key in RUNTIMES[name].own_keys}
    for runtime in RUNTIMES.values():
        for key in runtime.own_keys:
            if key in overrides and key not in used:
                yield key, f"it is for --runtime {runtime.name}"
    read = {key for entry in suite.entries for key in format_of(entry.model).own_keys}
    for key in sorted(overrides.keys() - read):
        if titles := [known.title for known in FORMATS.values() if key in known.own_keys]:
            yield key, f"it is for {listed(titles)}"
    is_all_compiled = all(format_of(entry.model).is_compiled for entry in suite.entries)
    for key in ("compile_flags", "static"):
        if key in overrides and is_all_compiled:
            yield key, "a ready module is not compiled again"


def unused_settings(suite: Suite, settings: Settings) -> Iterator[str]:
    """Warnings, for what applies to only some of the runtimes. Raises `UsageError` too."""
    asked_for = {
        "trace": bool(settings.trace),
        "dispatches": settings.dispatches,
        "timeline": settings.timeline,
    }
    for name in sorted({name for entry in suite.entries for name in entry.matrix.runtimes}):
        for explainer, is_wanted in asked_for.items():
            if is_wanted and explainer not in RUNTIMES[name].explainers:
                yield f"--{explainer} does nothing for the cases of {name}"
    asked = [*settings.metrics]
    for entry in suite.entries:
        asked += [*entry.matrix.metrics, *entry.matrix.limits]
    if settings.sustain != Settings().sustain and SUSTAINED not in asked:
        raise UsageError("--sustain would change nothing here. Add --metric sustained.")
    if settings.launches and settings.case_budget:
        yield "--case-budget does nothing beside --launches"
    if settings.capture_tool and not settings.trace:
        yield "--capture-tool does nothing without --trace"
