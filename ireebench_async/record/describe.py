"""One line of words for each event: what the logs hold and `tail` shows."""

from statistics import median

from ireebench_async.analysis.intervals import CONFIDENCE
from ireebench_async.core import events
from ireebench_async.core.events import Event, Level
from ireebench_async.core.result import Comparison, Result
from ireebench_async.core.text import latency, plural

_BUSY_CORES = 0.75


def spread(result: Result) -> str:
    """The interval's wider side, as a percentage."""
    interval = result.latency_ns
    if not interval or not result.confidence:
        return ""
    return f"±{max(interval.high - interval.median, interval.median - interval.low) / interval.median:.1%}"


def remarks(result: Result) -> list[str]:
    left_out = sum(launch.throttled is not None for launch in result.launches)
    loads = [launch.other_load for launch in result.launches if launch.other_load is not None]
    notes = {
        "verified": result.verified,
        "not verified": result.verified is None,
        "noisy" if result.confidence == CONFIDENCE else "few launches": result.noisy,
        "other load": loads and median(loads) >= _BUSY_CORES,
        "pinned": result.pinned,
        "software GPU": (result.gpu or "").endswith("(software)"),
        f"{left_out} throttled left out": left_out,
        "traced": result.trace,
        f"{max(result.ceiling.values(), default=0):.0%} of ceiling": result.ceiling,
    }
    return [note for note, applies in notes.items() if applies]


def describe_result(result: Result) -> str:
    if not result.latency_ns:
        return f"{result.status}: {result.error}"
    counted = plural(sum(not launch.throttled for launch in result.launches), "launch")
    return (
        f"{latency(result.latency_ns.median)} {spread(result)}".strip()
        + f" ({', '.join([counted, *remarks(result)])})"
    )


def describe_comparison(comparison: Comparison) -> str:
    if not (ratio := comparison.ratio):
        return f"{comparison.verdict}: {comparison.error}"
    return (
        f"{comparison.verdict}: B/A = {ratio.estimate:.3f} [{ratio.low:.3f}, {ratio.high:.3f}] "
        f"from {plural(comparison.pairs, 'pair')}"
    )


def describe(event: Event) -> tuple[Level, str, str]:
    """Its level, its case (or nothing) and its text."""
    match event:
        case events.Note():
            return event.level, event.case, event.text
        case events.Output():
            return (
                "debug",
                event.case,
                "\n".join(f"{event.stream}| {line}" for line in event.text.splitlines()),
            )
        case events.Launched():
            left_out = f" (left out: {event.launch.throttled})" if event.launch.throttled else ""
            return (
                "warning" if left_out else "debug",
                event.case,
                f"launch: {latency(event.launch.latency_ns)}{left_out}",
            )
        case events.CaseStarted():
            return "debug", event.case, "started"
        case events.CaseFinished():
            return (
                "error" if event.result.status == "failed" else "info",
                event.result.case,
                describe_result(event.result),
            )
        case events.Compared():
            return "info", event.comparison.case, describe_comparison(event.comparison)
        case events.DeviceState():
            levels: dict[str, Level] = {
                "failed": "error",
                "lost": "warning",
                "waiting": "info",
                "cooling": "info",
            }
            return (
                levels.get(event.state, "debug"),
                "",
                event.state + (f": {event.detail}" if event.detail else ""),
            )
        case events.Probed():
            return (
                "debug",
                "",
                f"is {event.profile.model} ({event.profile.cpu.arch}, {event.profile.os_build})",
            )
        case events.Planned():
            return "debug", "", f"has {plural(len(event.cases), 'case')}"
        case events.RunStarted():
            return (
                "info",
                "",
                f"{'resuming' if event.resumed else 'starting'} on {plural(len(event.devices), 'device')}",
            )
        case events.RunFinished():
            return "debug", "", f"finished with status {event.status}"
