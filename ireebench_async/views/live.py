"""The live table: a row for each device, with results scrolling above it."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from ireebench_async.core import events
from ireebench_async.core.events import Emit, Event, Level
from ireebench_async.core.text import duration, latency, printable
from ireebench_async.views.lines import lines_of

_LEVEL_STYLES = {"warning": "yellow", "error": "red", "debug": "dim"}
_STATE_STYLES = {
    "running": "green",
    "failed": "red",
    "lost": "red",
    "cooling": "yellow",
    "waiting": "yellow",
    "done": "dim",
}


@dataclass
class _Row:
    state: str = "connecting"
    doing: str = ""
    latest: str = ""
    slot: str = ""


class Progress:
    """What the table shows, folded from events."""

    def __init__(self, finished: set[tuple[str, str]]) -> None:
        self.rows: defaultdict[str, _Row] = defaultdict(_Row)
        self._planned: defaultdict[str, set[str]] = defaultdict(set)
        self._finished: defaultdict[str, set[str]] = defaultdict(set)
        for slot, key in finished:
            self._finished[slot].add(key)
        self._pace: dict[
            str, tuple[float, int, float]
        ] = {}  # first start, cases measured, last finish

    def observe(self, event: Event) -> None:
        if isinstance(event, events.RunStarted):
            self.rows = defaultdict(_Row, {name: _Row() for name in event.devices})
            if not event.resumed:  # a nightly or a bisection shows several sweeps in turn
                self._planned, self._finished, self._pace = defaultdict(set), defaultdict(set), {}
        if not event.device:
            return
        row = self.rows[event.device]
        match event:
            case events.DeviceState():
                row.state, row.doing, row.latest = event.state, event.detail, ""
            case events.Planned():
                row.slot = event.slot
                self._planned[event.slot].update(event.cases)
            case events.CaseStarted():
                row.doing, row.latest = event.case, ""
                self._pace.setdefault(row.slot, (event.time, 0, event.time))
            case events.Launched():
                row.doing, row.latest = event.case, latency(event.launch.latency_ns)
            case events.CaseFinished():
                slot, key = event.result.identity
                self._finished[slot].add(key)
                if event.result.status == "ok" and slot in self._pace:
                    first, count, _ = self._pace[slot]
                    self._pace[slot] = (first, count + 1, event.time)

    def counts(self, row: _Row) -> tuple[int, int]:
        total = len(self._planned[row.slot])
        return min(len(self._finished[row.slot]), total), total

    def seconds_left(self, row: _Row, now: float) -> float | None:
        first, count, last = self._pace.get(row.slot, (0, 0, 0))
        done, total = self.counts(row)
        if not count or row.state in ("done", "failed"):
            return None
        return max(0.0, (last - first) / count * (total - done) - (now - last))

    def render(self, height: int) -> Table:
        table = Table(box=None, expand=True, pad_edge=False, header_style="bold")
        for name in ("device", "state", "case", "last launch", "progress", "", "time left"):
            table.add_column(name, no_wrap=True, ratio=1 if name == "case" else None)
        rows = list(self.rows.items())
        if len(rows) > height:  # the ones that need attention stay in sight
            order = [
                "failed",
                "lost",
                "cooling",
                "waiting",
                "running",
                "building",
                "connecting",
                "done",
            ]
            rows.sort(key=lambda item: order.index(item[1].state))
            table.caption = f"and {len(rows) - height} more devices"
        for name, row in rows[:height]:
            (done, total), left = self.counts(row), self.seconds_left(row, time.time())
            table.add_row(
                Text(printable(name)),
                Text(row.state, _STATE_STYLES.get(row.state, "")),
                Text(printable(row.doing)),
                row.latest,
                ProgressBar(total or 1, done, width=16),
                f"{done}/{total}" if total else "",
                "" if left is None else duration(left),
            )
        return table


@contextmanager
def live_view(finished: set[tuple[str, str]], least: Level) -> Iterator[Emit]:
    console, progress = Console(file=sys.stderr, highlight=False), Progress(finished)

    def show(event: Event) -> None:
        progress.observe(event)
        if found := lines_of(event, least):
            with suppress(OSError):
                console.print(Text(found[1], _LEVEL_STYLES.get(found[0], "")), soft_wrap=True)

    def render() -> Table:
        return progress.render(max(3, console.height - 4))

    with Live(
        console=console,
        get_renderable=render,
        refresh_per_second=2,
        transient=True,
        redirect_stdout=False,
    ):
        yield show
