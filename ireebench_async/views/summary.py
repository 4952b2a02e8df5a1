"""What a sweep prints at its end: blocks of text, of which the empty ones are left out."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from msgspec.structs import replace

from ireebench_async.core.brief import Brief
from ireebench_async.core.result import Result
from ireebench_async.core.text import latency, plural, printable, size
from ireebench_async.record.describe import remarks, spread
from ireebench_async.record.state import RunState
from ireebench_async.views.contest import Contest, contest_of, place_of
from ireebench_async.views.goldens import suite_tables
from ireebench_async.views.metrics import study_tables
from ireebench_async.views.origins import origins, versions
from ireebench_async.views.ranking import Ranking, rankings
from ireebench_async.views.shapes import shape_tables
from ireebench_async.views.table import table
from ireebench_async.views.troubles import EXPECTED, FAILED, NOT_RUN, SKIPPED, Trouble, troubles

_MOST_ROWS = 400
_MOST_DISPATCHES = 8
_MEASUREMENTS = ("latency", "interval", "CPU time", "peak memory")
_NUMBERS = (*_MEASUREMENTS, "threads", "vs best", "calls", "time", "share")


def some_results(state: RunState) -> list[Result]:
    """Those that are ok, unless they are too many to list."""
    return list(islice(state.results_where(lambda brief: brief.status == "ok"), _MOST_ROWS))


def summarize(state: RunState) -> str:
    results = state.briefs
    failed_devices = state.failed_devices
    found = troubles(results, failed_devices)
    untraced = [
        replace(each, status="failed", error=each.trace_error)
        for each in results
        if each.trace_error
    ]
    undrawn = [
        replace(each, status="failed", error=each.timeline_error)
        for each in results
        if each.timeline_error
    ]
    blocks = [
        *_timings(state),
        _problems("Skipped", (each for each in found if each.state == SKIPPED)),
        _problems("Not run", (each for each in found if each.state == NOT_RUN)),
        _problems("Expected failures", (each for each in found if each.state == EXPECTED)),
        _problems("No trace", troubles(untraced, {})),
        _problems("No timeline", troubles(undrawn, {})),
        _problems("Failed", (each for each in found if each.state == FAILED)),
        _totals(results, failed_devices),
    ]
    return printable("\n\n".join(block for block in blocks if block))


def _timings(state: RunState) -> Iterator[str]:
    count = sum(brief.status == "ok" for brief in state.briefs)
    if count > _MOST_ROWS:
        yield (
            f"{count:,} timings are too many to list here. "
            "See `ireebench report` or `ireebench export`."
        )
        return
    results = state.results
    ranked = rankings(results)
    yield _uncontested_table(ranked.values())
    for (slot, model), ranking in ranked.items():
        if ranking.is_contest:
            yield _contest(contest_of(slot, model, ranking))
    for result in results:
        if result.dispatches:
            yield dispatch_table(result)
    for title, header, rows in shape_tables(results):
        yield f"{title}\n{table(header, rows, right=header[1:], indent='  ')}"
    for title, header, rows in study_tables(results):
        yield f"{title}\n{table(header, rows, right=header[2:], indent='  ')}"
    for title, header, rows in suite_tables(results):
        yield f"{title}\n{table(header, rows, indent='  ')}"
    yield _origins(results)


def _measurements(result: Result) -> list[str]:
    """The cells under `_MEASUREMENTS`."""
    if not result.latency_ns:
        return [result.status, "", "", ""]
    cpu_time = latency(result.cpu_time_ns) if result.cpu_time_ns else ""
    memory = size(result.peak_memory_bytes) if result.peak_memory_bytes else ""
    return [latency(result.latency_ns.median), spread(result), cpu_time, memory]


def _uncontested_table(ranked: Iterable[Ranking]) -> str:
    """One table for all the models that were timed in only one way on their device."""
    rows = [
        [result.device, result.case, *_measurements(result), ", ".join(remarks(result))]
        for ranking in ranked
        if not ranking.is_contest
        for result in ranking.results
        if result.latency_ns
    ]
    return table(["device", "case", *_MEASUREMENTS, "notes"], rows, right=_NUMBERS)


def _contest(contest: Contest) -> str:
    setup = ["file", "runtime", "variant", "driver", "cores", "threads"]
    header = [*setup, *_MEASUREMENTS, "vs best", "notes"]
    rows = []
    for result, _, versus_best, _, notes in contest.entrants:
        file = result.model if contest.has_several_files else ""
        own = [
            file,
            result.runtime,
            result.variant,
            result.driver,
            place_of(result),
            result.threads,
        ]
        rows.append([*own, *_measurements(result), versus_best, notes])
    body = table(header, rows, right=_NUMBERS, indent="  ")
    return f"{contest.title}\n{body}\n  {contest.verdict}"


def dispatch_table(result: Result) -> str:
    rows = [
        [dispatch.name, f"{dispatch.calls:g}", latency(dispatch.time_ns), f"{dispatch.share:.1%}"]
        for dispatch in result.dispatches[:_MOST_DISPATCHES]
    ]
    rest = result.dispatches[_MOST_DISPATCHES:]
    if rest:
        time_ns = sum(dispatch.time_ns for dispatch in rest)
        share = sum(dispatch.share for dispatch in rest)
        rows.append([f"{len(rest)} more", "", latency(time_ns), f"{share:.1%}"])
    body = table(["dispatch", "calls", "time", "share"], rows, right=_NUMBERS, indent="  ")
    return f"Where the time went: {result.case} on {result.device}\n{body}"


def _origins(results: Sequence[Result]) -> str:
    lines = []
    for model, notes in origins(results):
        lines += [model, *(f"  {note.rstrip(' .')}." for note in notes)]
    return "\n".join([*lines, *versions(results)])


def _trouble_lines(trouble: Trouble) -> list[str]:
    return [f"  {trouble.why}", *(f"    {place}" for place in trouble.places)]


def _problems(title: str, found: Iterable[Trouble]) -> str:
    lines = [line for trouble in found for line in _trouble_lines(trouble)]
    if not lines:
        return ""
    return "\n".join([title, *lines])


def _totals(results: Collection[Brief], failed_devices: Mapping[str, str]) -> str:
    counts = Counter(result.status for result in results)
    devices = {result.device for result in results} | failed_devices.keys()
    return (
        f"{counts['ok']:,} ok, {counts['failed']:,} failed, {counts['skipped']:,} skipped "
        f"on {plural(len(devices), 'device')}."
    )
