"""What a sweep prints at its end."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ireebench_async.core.result import Result
from ireebench_async.core.text import latency, plural, printable, size
from ireebench_async.record.describe import remarks, spread
from ireebench_async.views.ranking import Ranking, is_sure, rankings
from ireebench_async.views.table import table

_MOST_ROWS = 400
_MOST_DISPATCHES = 8
_NUMBERS = (
    "latency",
    "interval",
    "CPU time",
    "peak memory",
    "threads",
    "vs best",
    "calls",
    "time",
    "share",
)


def _measurements(result: Result) -> list[str]:
    if not result.latency_ns:
        return [result.status, "", "", ""]
    return [
        latency(result.latency_ns.median),
        spread(result),
        latency(result.cpu_time_ns) if result.cpu_time_ns else "",
        size(result.peak_memory_bytes) if result.peak_memory_bytes else "",
    ]


def _comparison(slot: str, model: str, ranking: Ranking) -> str:
    rows = [
        [
            each.runtime,
            each.variant,
            each.driver,
            each.case.rpartition("/")[2] if each.gpu else each.cores,
            each.threads,
            *_measurements(each),
            f"{ratio:.2f}x" if (ratio := ranking.ratio(each)) else "",
            ", ".join(
                filter(None, [ranking.standing(each), *(remarks(each) if each.latency_ns else [])])
            ),
        ]
        for each in ranking.results
    ]
    header = [
        "runtime",
        "variant",
        "driver",
        "cores",
        "threads",
        "latency",
        "interval",
        "CPU time",
        "peak memory",
        "vs best",
        "notes",
    ]
    names = [each.case.removeprefix(f"{model}/") for each in ranking.leaders]
    verdict = (
        f"winner: {names[0]}" if len(names) == 1 else f"tie, within the noise: {', '.join(names)}"
    )
    if len(names) > 1 and not all(map(is_sure, ranking.leaders)):
        verdict = "tie: naming a winner takes at least 3 launches of each"
    return f"{model} on {slot}\n{table(header, rows, right=_NUMBERS, indent='  ')}\n  {verdict}"


def dispatch_table(result: Result) -> str:
    rows = [
        [each.name, f"{each.calls:g}", latency(each.time_ns), f"{each.share:.1%}"]
        for each in result.dispatches
    ]
    rest = result.dispatches[_MOST_DISPATCHES:]
    if rest:
        rows[_MOST_DISPATCHES:] = [
            [
                f"{len(rest)} more",
                "",
                latency(sum(d.time_ns for d in rest)),
                f"{sum(d.share for d in rest):.1%}",
            ]
        ]
    body = table(["dispatch", "calls", "time", "share"], rows, right=_NUMBERS, indent="  ")
    return f"Where the time went: {result.case} on {result.device}\n{body}"


def _by_cause(title: str, problems: Iterable[tuple[Result, str | None]]) -> str:
    causes: dict[tuple[str, str], list[str]] = {}
    for result, message in problems:
        if message:
            causes.setdefault((result.device, message), []).append(result.case)
    lines = [
        f"  {device}: {message}\n" + "\n".join(f"    {case}" for case in cases)
        for (device, message), cases in sorted(causes.items())
    ]
    return "\n".join([title, *lines]) if lines else ""


def summarize(results: Sequence[Result], failed_devices: Mapping[str, str]) -> str:
    ranked = rankings(results)
    compared = {
        key: each for key, each in ranked.items() if sum(r.status == "ok" for r in each.results) > 1
    }
    alone = [
        r
        for key, each in ranked.items()
        if key not in compared
        for r in each.results
        if r.status == "ok"
    ]
    counts = Counter(result.status for result in results)
    blocks = []
    if counts["ok"] > _MOST_ROWS:
        blocks.append(
            f"{counts['ok']:,} timings are too many to list here. See `ireebench report` or `ireebench export`."
        )
    else:
        rows = [
            [each.device, each.case, *_measurements(each), ", ".join(remarks(each))]
            for each in alone
        ]
        header = ["device", "case", "latency", "interval", "CPU time", "peak memory", "notes"]
        blocks += [table(header, rows, right=_NUMBERS)] if rows else []
        blocks += [_comparison(*key, ranking) for key, ranking in compared.items()]
        blocks += [dispatch_table(result) for result in results if result.dispatches]
        unchecked = {
            r.verification
            for r in results
            if r.status == "ok" and r.verified is None and r.verification
        }
        blocks.append(
            "\n".join(
                f"Outputs {text}." for text in sorted(unchecked) if text.startswith("not checked")
            )
        )
    blocks.append(_by_cause("Skipped", ((r, r.error) for r in results if r.status == "skipped")))
    blocks.append(_by_cause("No trace", ((r, r.trace_error) for r in results)))
    blocks.append(_by_cause("Failed", ((r, r.error) for r in results if r.status == "failed")))
    named = {(result.device, result.error) for result in results}
    blocks.append(
        "\n".join(
            f"Device {name} failed: {why}"
            for name, why in failed_devices.items()
            if (name, why) not in named
        )
    )
    devices = plural(len({result.device for result in results} | failed_devices.keys()), "device")
    blocks.append(
        f"{counts['ok']:,} ok, {counts['failed']:,} failed, {counts['skipped']:,} skipped on {devices}."
    )
    return printable("\n\n".join(block for block in blocks if block))
