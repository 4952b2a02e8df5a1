"""One line of words for each event: what the logs hold and `tail` shows."""

from statistics import median
from typing import NamedTuple

from ireebench_async.analysis.intervals import CONFIDENCE
from ireebench_async.core import events
from ireebench_async.core.cause import Cause
from ireebench_async.core.events import Event, Level, State
from ireebench_async.core.provenance import BuiltWith
from ireebench_async.core.result import LATENCY, Comparison, Result
from ireebench_async.core.text import latency, plural
from ireebench_async.core.tuning import Candidate, Trial, spelled, without
from ireebench_async.metrics.table import title_of

_BUSY_CORES = 0.75  # this much load from other programs is worth a remark
FOR_OTHER_METRICS = {"slower": "worse", "faster": "better"}
_STATE_LEVELS: dict[State, Level] = {
    "failed": "error",
    "lost": "warning",
    "waiting": "info",
    "cooling": "info",
}


class Description(NamedTuple):
    level: Level
    case: str  # empty when the event is about a device or the whole run
    text: str


def spread(result: Result) -> str:
    """The interval's wider side, as a percentage."""
    interval = result.latency_ns
    if not interval or not result.confidence:
        return ""
    wider_side = max(interval.high - interval.median, interval.median - interval.low)
    return f"±{wider_side / interval.median:.1%}"


def _had_other_load(result: Result) -> bool:
    loads = [launch.other_load for launch in result.launches if launch.other_load is not None]
    return bool(loads) and median(loads) >= _BUSY_CORES


def circumstances(result: Result) -> list[str]:
    """Of the device, as it was measured."""
    notes = []
    if _had_other_load(result):
        notes.append("other load")
    notes += {launch.cap for launch in result.launches if launch.cap and not launch.throttled}
    if result.pinned:
        notes.append("pinned")
    if result.gpu and result.gpu.endswith("(software)"):
        notes.append("software GPU")
    throttled = sum(launch.throttled is not None for launch in result.launches)
    if throttled:
        notes.append(f"{throttled} throttled left out")
    return notes


def remarks(result: Result) -> list[str]:
    """What a reader should know before trusting the number."""
    notes = []
    if result.repository:
        notes.append(result.repository)
    if result.check == "weaker":
        notes.append("verified by a weaker check" if result.verified else "weaker check only")
    elif result.verified:
        notes.append("verified")
    elif result.verified is None:
        notes.append("not verified")
    if result.noisy:
        # With only a few launches, even their whole range falls short of the usual confidence.
        notes.append("noisy" if result.confidence == CONFIDENCE else "few launches")
    notes += circumstances(result)
    if result.trace:
        notes.append("traced")
    if result.timeline:
        notes.append("has a timeline")
    if result.ceiling:
        notes.append(f"{max(result.ceiling.values()):.0%} of measured peak")
    return notes


def what_passed(result: Result) -> str:
    """Of a test that is not timed."""
    if result.verified:
        return f"it {result.verification}"
    if result.test and result.test.goal == "compile":
        return "it compiles"
    return "it runs, and its outputs are not checked"


def describe_result(result: Result) -> str:
    if result.is_untimed:
        return f"passed: {what_passed(result)}"
    if not result.latency_ns:
        return f"{result.status}: {result.error}"
    timing = f"{latency(result.latency_ns.median)} {spread(result)}".strip()
    counted = sum(not launch.throttled for launch in result.launches)
    notes = [plural(counted, "launch"), *remarks(result)]
    return f"{timing} ({', '.join(notes)})"


def in_words(verdict: str, metric: str) -> str:
    """`slower` and `faster` fit latency alone."""
    if metric == LATENCY:
        return verdict
    return f"{FOR_OTHER_METRICS.get(verdict, verdict)} in {title_of(metric)}"


def describe_comparison(comparison: Comparison) -> str:
    ratio = comparison.ratio
    verdict = in_words(comparison.verdict, comparison.metric)
    if not ratio:
        return f"{verdict}: {comparison.error}"
    if comparison.has_same_bytes:
        return f"{verdict}: the same bytes and settings, so it is not measured"
    if not comparison.pairs:  # an exact metric
        return f"{verdict}: B/A = {ratio.estimate:.3f}"
    return (
        f"{verdict}: B/A = {ratio.estimate:.3f} [{ratio.low:.3f}, {ratio.high:.3f}] "
        f"from {plural(comparison.pairs, 'pair')}"
    )


def _difference(candidate: Candidate, against: Candidate) -> str:
    knobs = {choice.knob for choice in candidate}
    changes = {
        "with": without(candidate, *against),
        "without": tuple(choice for choice in against if choice.knob not in knobs),
    }
    parts = [f"{word} {spelled(choices)}" for word, choices in changes.items() if choices]
    return ", ".join(parts) or "the default"


def describe_trial(trial: Trial) -> str:
    """By how it differs from the build that it raced."""
    what = _difference(trial.candidate, trial.against)
    if trial.outcome == "same":
        return f"{what}: the same bytes, so it is not measured"
    if trial.outcome == "unfit":
        return f"{what}: left out: {trial.error}"
    if trial.outcome == "failed":
        return f"{what}: it loses: {trial.error}"
    if not trial.candidate:
        return f"{what}: {latency(trial.latency_ns)}"
    return f"{what}: {latency(trial.latency_ns)}, {trial.ratio:.2f} of the time to beat"


def _describe_launch(event: events.Launched) -> Description:
    text = f"launch: {latency(event.launch.latency_ns)}"
    if event.launch.throttled:
        return Description("warning", event.case, f"{text} (left out: {event.launch.throttled})")
    return Description("debug", event.case, text)


def _describe_state(event: events.DeviceState) -> Description:
    level = _STATE_LEVELS.get(event.state, "debug")
    if event.state == "building" and event.detail:  # whom it waits for, which can take minutes
        level = "info"
    if event.detail:
        return Description(level, "", f"{event.state}: {event.detail}")
    return Description(level, "", event.state)


def describe(event: Event) -> Description:
    match event:
        case events.Note():
            return Description(event.level, event.case, event.text)
        case events.Output():
            lines = (f"{event.stream}| {line}" for line in event.text.splitlines())
            return Description("debug", event.case, "\n".join(lines))
        case events.Launched():
            return _describe_launch(event)
        case events.CaseStarted():
            return Description("debug", event.case, "started")
        case events.CaseFinished(result=result) if result.status == "failed":
            return Description("error", result.case, describe_result(result))
        case events.CaseFinished(result=result) if result.cause == Cause.SAME_BYTES:
            return Description("debug", result.case, describe_result(result))
        case events.CaseFinished(result=result):
            return Description("info", result.case, describe_result(result))
        case events.Compared(comparison=comparison):
            return Description("info", comparison.case, describe_comparison(comparison))
        case events.DeviceState():
            return _describe_state(event)
        case events.Probed(profile=profile):
            machine = f"{profile.model} ({profile.cpu.arch}, {profile.os_build})"
            return Description("debug", "", f"is {machine}")
        case events.Planned():
            return Description("debug", "", f"has {plural(len(event.cases), 'case')}")
        case events.RunStarted():
            verb = "resuming" if event.resumed else "starting"
            return Description("info", "", f"{verb} on {plural(len(event.devices), 'device')}")
        case events.Tried(trial=trial):
            level: Level = "warning" if trial.outcome == "failed" else "info"
            return Description(level, event.case, describe_trial(trial))
        case events.Standing():
            return Description("debug", event.case, event.stage)
        case events.Claimed():
            return Description("debug", "", "the search has ended")
        case events.Problem():
            return Description("error", "", event.detail)
        case events.RunFinished():
            ending = ": ".join(filter(None, [f"status {event.status}", event.headline]))
            return Description("debug", "", f"finished with {ending}")


def fed(result: Result) -> str:
    return ", ".join(f"{each.name} {each.type}" for each in result.inputs)


def maker(built_with: BuiltWith | None) -> str:
    if not built_with:
        return ""
    parts = [f"runtime {built_with.runtime}"]
    if built_with.compiler != "none":
        parts.insert(0, f"compiler {built_with.compiler}")
    export = built_with.export
    if export and export.route:
        parts.append(f"exported through {export.route} by torch {export.packages.get('torch')}")
    return ", ".join(parts)
