"""What a sweep prints at its end: blocks of text, of which the empty ones are left out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ireebench_async.core.key import CaseKey
from ireebench_async.core.result import Result
from ireebench_async.core.text import latency, plural, printable, size
from ireebench_async.record.describe import remarks, spread
from ireebench_async.views.advice import beside_other_runtimes
from ireebench_async.views.metrics import study_tables
from ireebench_async.views.origins import origins, versions
from ireebench_async.views.ranking import FEWEST_TO_WIN, Ranking, is_sure, rankings
from ireebench_async.views.shapes import shape_tables
from ireebench_async.views.table import table

_MOST_ROWS = 400
_MOST_DISPATCHES = 8
_MEASUREMENTS = ("latency", "interval", "CPU time", "peak memory")
_NUMBERS = (*_MEASUREMENTS, "threads", "vs best", "calls", "time", "share")


def summarize(results: Sequence[Result], failed_devices: Mapping[str, str]) -> str:
    skipped = [(result, result.error) for result in results if result.status == "skipped"]
    untraced = [(result, result.trace_error) for result in results]
    failed = [(result, result.error) for result in results if result.status == "failed"]
    blocks = [
        *_timings(results),
        _problems("Skipped", skipped),
        _problems("No trace", untraced),
        _problems("Failed", failed),
        _device_failures(results, failed_devices),
        _totals(results, failed_devices),
    ]
    return printable("\n\n".join(block for block in blocks if block))


def _timings(results: Sequence[Result]) -> Iterator[str]:
    count = sum(result.status == "ok" for result in results)
    if count > _MOST_ROWS:
        yield (
            f"{count:,} timings are too many to list here. "
            "See `ireebench report` or `ireebench export`."
        )
        return
    ranked = rankings(results)
    yield _uncontested_table(ranked.values())
    for (slot, model), ranking in ranked.items():
        if ranking.is_contest:
            yield _contest(slot, model, ranking)
    for result in results:
        if result.dispatches:
            yield dispatch_table(result)
    for title, header, rows in shape_tables(results):
        yield f"{title}\n{table(header, rows, right=header[1:], indent='  ')}"
    for title, header, rows in study_tables(results):
        yield f"{title}\n{table(header, rows, right=header[2:], indent='  ')}"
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
        if result.status == "ok"
    ]
    return table(["device", "case", *_MEASUREMENTS, "notes"], rows, right=_NUMBERS)


def _contest(slot: str, model: str, ranking: Ranking) -> str:
    setup = ["runtime", "variant", "driver", "cores", "threads"]
    header = [*setup, *_MEASUREMENTS, "vs best", "notes"]
    unoptimised = {result.case for result in beside_other_runtimes(ranking.results)}
    rows = [_contest_row(result, ranking, result.case in unoptimised) for result in ranking.results]
    body = table(header, rows, right=_NUMBERS, indent="  ")
    return f"{model} on {slot}\n{body}\n  {_verdict(ranking)}"


def _contest_row(result: Result, ranking: Ranking, is_unoptimised: bool) -> list[object]:
    setup = [result.runtime, result.variant, result.driver, _place(result), result.threads]
    ratio = ranking.ratio(result)
    versus_best = f"{ratio:.2f}x" if ratio else ""
    notes = [ranking.standing(result)]
    if result.latency_ns:
        notes += remarks(result)
    if is_unoptimised:
        notes.append("unoptimised")
    return [*setup, *_measurements(result), versus_best, ", ".join(filter(None, notes))]


def _place(result: Result) -> str:
    """Its cores, or which GPU it had, which only the end of its key tells."""
    key = CaseKey.parse(result.case)
    if result.gpu:
        return key.place if key else result.case.rpartition("/")[2]
    return result.cores


def _verdict(ranking: Ranking) -> str:
    names = [leader.case.removeprefix(f"{leader.model}/") for leader in ranking.leaders]
    if len(names) == 1:
        return f"winner: {names[0]}"
    if not all(map(is_sure, ranking.leaders)):
        return f"tie: naming a winner takes at least {FEWEST_TO_WIN} launches of each"
    return f"tie, within the noise: {', '.join(names)}"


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


def _problems(title: str, messages: Iterable[tuple[Result, str | None]]) -> str:
    """Each message once for each device, with the cases that it is about."""
    cases: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for result, message in messages:
        if message:
            cases[result.device, message].append(result.case)
    if not cases:
        return ""
    lines = [title]
    for device, message in sorted(cases):
        lines.append(f"  {device}: {message}")
        lines += [f"    {case}" for case in cases[device, message]]
    return "\n".join(lines)


def _device_failures(results: Iterable[Result], failed_devices: Mapping[str, str]) -> str:
    """Those that are not already listed as the error of a case."""
    listed = {(result.device, result.error) for result in results}
    return "\n".join(
        f"Device {name} failed: {why}"
        for name, why in failed_devices.items()
        if (name, why) not in listed
    )


def _totals(results: Sequence[Result], failed_devices: Mapping[str, str]) -> str:
    counts = Counter(result.status for result in results)
    devices = {result.device for result in results} | failed_devices.keys()
    return (
        f"{counts['ok']:,} ok, {counts['failed']:,} failed, {counts['skipped']:,} skipped "
        f"on {plural(len(devices), 'device')}."
    )
