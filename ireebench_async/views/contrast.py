"""B against A, in words that the terminal, Markdown and HTML share."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from ireebench_async.analysis.unpaired import has_interval
from ireebench_async.core.difference import CaseChange, Change, Contrast, Difference
from ireebench_async.core.result import LATENCY, Ratio
from ireebench_async.core.text import listed, printable
from ireebench_async.metrics.table import METRICS
from ireebench_async.record.describe import FOR_OTHER_METRICS
from ireebench_async.views.growth import GROWTH_COLUMNS, growth_rows
from ireebench_async.views.names import short_names
from ireebench_async.views.table import table

Tone = Literal["worse", "better", ""]  # only a verdict has a colour
_TONES: dict[str, Tone] = {
    "slower": "worse",
    "failed": "worse",
    "faster": "better",
    "fixed": "better",
}
_UNKNOWN = Change("inconclusive", None)  # of a metric that a side lacks
_ALWAYS_COUNTED = ("faster", "slower", "same")
_COMPILE_TIME_MARGIN = 0.25  # compiles share the machine, and each is timed once
_LEAST_COMPILE_CHANGE = 1.0  # seconds
COLUMNS = ("case", "device", "A", "B", "change", "interval", "verdict", "also")
NUMBERS = ("A", "B", "change", "interval")


class Line(NamedTuple):
    """One metric of one pair."""

    cells: list[str]  # under COLUMNS
    tone: Tone
    ratio: Ratio | None
    is_quiet: bool  # there is nothing in it to look at
    place: tuple[str, str]  # its device and its whole key


def percent(ratio: float) -> str:
    return f"{ratio - 1:+.1%}".replace("-0.0%", "+0.0%")


def interval_of(ratio: Ratio | None) -> str:
    if not ratio or ratio.low == ratio.high:
        return ""
    if not has_interval(ratio):
        return "too few launches"
    return f"{percent(ratio.low)} to {percent(ratio.high)}"


def _word(verdict: str, metric: str) -> str:
    if metric == LATENCY:
        return verdict
    return FOR_OTHER_METRICS.get(verdict, verdict)


def _state(row: CaseChange) -> str:
    if row.verdict == "failed" and row.failed_before:
        return "still failing"
    return row.verdict


def _verdict_in(row: CaseChange, metric: str, judged: Sequence[str]) -> str:
    if row.verdict in ("new", "gone", "failed", "fixed"):
        return _state(row)
    if metric in row.metrics:
        return row.metrics[metric].verdict
    # A row's own verdict is of one metric, and says nothing of the others.
    if len(judged) > 1:
        return _UNKNOWN.verdict
    return row.verdict


def tally(contrast: Contrast, metric: str) -> str:
    """As in "3 faster, 1 slower, 40 same"."""
    counts = Counter(_verdict_in(row, metric, contrast.judged) for row in contrast.cases)
    verdicts = dict.fromkeys([*_ALWAYS_COUNTED, *sorted(counts)])
    words = ", ".join(f"{counts[verdict]:,} {_word(verdict, metric)}" for verdict in verdicts)
    if contrast.judged == (LATENCY,):
        return words
    return f"{words} in {METRICS[metric].title}"


def headline(contrast: Contrast) -> str:
    return "; ".join(tally(contrast, metric) for metric in contrast.judged)


def _compile_change(rows: Sequence[CaseChange]) -> str | None:
    """Each module once, however many devices ran it."""
    times = {(row.case, row.compile_seconds) for row in rows}
    pairs = [seconds for _, seconds in times if seconds]
    if not pairs:
        return None
    before, after = map(sum, zip(*pairs, strict=True))
    return f"compile time {after / before - 1:+.0%} ({before:.1f} s -> {after:.1f} s)"


def means(contrast: Contrast) -> Iterator[str]:
    """Sentences on the geometric means: of what is judged, and then of all else that is known."""
    others = []
    for name, ratio in contrast.geomeans.items():
        title = METRICS[name].title
        if name not in contrast.judged:
            others.append(f"{title} {percent(ratio.estimate)}")
        elif interval := interval_of(ratio):
            yield f"Geometric mean of {title}: {percent(ratio.estimate)} ({interval})."
        else:
            yield f"Geometric mean of {title}: {percent(ratio.estimate)}."
    others += filter(None, [_compile_change(contrast.cases)])
    if others:
        yield f"Also: {', '.join(others)}."


def difference_lines(changed: Sequence[Difference], unchanged: Sequence[str]) -> list[str]:
    lines = [f"Differs: {difference}" for difference in changed]
    if unchanged:
        lines.append(f"The same: {listed(unchanged)}")
    return lines


def _other_changes(row: CaseChange, judged: Sequence[str]) -> Iterator[str]:
    for name, change in row.metrics.items():
        if name not in judged and change.ratio and change.verdict in ("slower", "faster"):
            yield f"{METRICS[name].title} {percent(change.ratio.estimate)}"
    if row.compile_seconds:
        least, most = sorted(row.compile_seconds)
        if most > max(least * (1 + _COMPILE_TIME_MARGIN), least + _LEAST_COMPILE_CHANGE):
            yield _compile_change([row]) or ""


def _verdict_cell(row: CaseChange, metric: str, change: Change, contrast: Contrast) -> str:
    words = _word(change.verdict, metric)
    if contrast.judged != (LATENCY,):
        words += f" in {METRICS[metric].title}"
    if row.has_same_bytes:
        words += " (same bytes)"
    if change.evidence == "paired" and not contrast.is_paired:
        words += " (paired)"
    return words


def _lines_of(row: CaseChange, name: str, contrast: Contrast) -> Iterator[Line]:
    place = [name, row.device]
    also = ", ".join(filter(None, [row.error, *_other_changes(row, contrast.judged)]))
    if row.metrics.keys().isdisjoint(contrast.judged) or row.verdict == "failed":
        yield Line(
            [*place, "", "", "", "", _state(row), also],
            _TONES.get(_state(row), ""),
            None,
            False,
            (row.device, row.case),
        )
        return
    for metric in contrast.judged:
        change = row.metrics.get(metric, _UNKNOWN)
        values = [METRICS[metric].show(value) if value else "" for value in (change.a, change.b)]
        amount = percent(change.ratio.estimate) if change.ratio else ""
        verdict = _verdict_cell(row, metric, change, contrast)
        cells = [*place, *values, amount, interval_of(change.ratio), verdict, also]
        yield Line(
            cells,
            _TONES.get(change.verdict, ""),
            change.ratio,
            change.verdict == "same" and not also,
            (row.device, row.case),
        )
        also = ""


def lines(contrast: Contrast) -> tuple[list[Line], str]:
    """The worst first; and what the cases' names leave out, since all have it."""
    names = short_names(row.case for row in contrast.cases)
    found = [
        line for row in contrast.cases for line in _lines_of(row, names.by_key[row.case], contrast)
    ]
    return found, f"All cases are {names.common}." if names.common else ""


def dispatch_tables(contrast: Contrast) -> Iterator[tuple[str, list[list[str]]]]:
    """Each with its title."""
    known = [row for row in contrast.cases if row.dispatches and row.verdict != "same"]
    # They are from one launch of each side, so where the verdict is open they may be all noise.
    decided = [row for row in known if row.verdict != "inconclusive"]
    for row in decided or known:
        title = f"Where {row.case} on {row.device} changed"
        if not decided:
            title = f"The dispatches of {row.case} on {row.device}, which may differ by chance"
        if rows := growth_rows(row.dispatches):
            yield title, rows


def contrast_text(contrast: Contrast) -> str:
    """For the terminal, where the end is what stays in sight."""
    found, common = lines(contrast)
    sides = [f"A: {contrast.a}", f"B: {contrast.b}"]
    blocks = [
        "\n".join([*sides, *difference_lines(contrast.differences, contrast.unchanged)]),
        "\n".join([table(COLUMNS, (line.cells for line in found), right=NUMBERS), common]).strip(
            "\n"
        ),
        *(
            f"{title}\n{table(GROWTH_COLUMNS, rows, right=GROWTH_COLUMNS[1:], indent='  ')}"
            for title, rows in dispatch_tables(contrast)
        ),
        "\n".join(
            [f"{headline(contrast)}.", *means(contrast), *(f"{note}." for note in contrast.notes)]
        ),
    ]
    return printable("\n\n".join(filter(None, blocks)))
