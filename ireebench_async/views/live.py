"""The live table: a row for each device, with results scrolling above it."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Protocol, TextIO

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from ireebench_async.core import events
from ireebench_async.core.events import Emit, Event
from ireebench_async.core.text import duration, latency, printable
from ireebench_async.record.state import RunState
from ireebench_async.views.lines import Lines

_LEVEL_STYLES = {"warning": "yellow", "error": "red", "debug": "dim"}
# Those that need attention come first, and so stay in sight when the terminal is short.
_STATE_STYLES = {
    "failed": "red",
    "lost": "red",
    "cooling": "yellow",
    "waiting": "yellow",
    "running": "green",
    "building": "",
    "connecting": "",
    "done": "dim",
}
_COLUMNS = ("device", "state", "case", "last launch", "progress", "", "time left")


class Board(Protocol):
    """What stays at the bottom of the terminal."""

    def observe(self, event: Event) -> None: ...

    def render(self, height: int) -> Table: ...


@dataclass
class _Row:
    state: str = "connecting"
    doing: str = ""
    last_launch: str = ""
    slot: str = ""


@dataclass
class _Pace:
    """How fast a slot's cases have been measured in this process."""

    first_start: float
    last_finish: float
    measured: int = 0


class Progress:
    """What the table shows: the run's state, and what each device is doing just now."""

    def __init__(self, earlier: RunState, shows: Callable[[str], bool] = lambda _: True) -> None:
        self._shows = shows  # is asked of each device
        self.rows: defaultdict[str, _Row] = defaultdict(_Row)
        # Its own, because a nightly or a bisection shows several sweeps in turn.
        self._state = RunState()
        for result in earlier.by_identity.values():  # one at a time: they may be many
            self._state.add(result)
        self._paces: dict[str, _Pace] = {}

    def observe(self, event: Event) -> None:
        if isinstance(event, events.RunStarted):
            self.rows = defaultdict(_Row, {name: _Row() for name in event.devices})
            if not event.resumed:
                self._state = RunState()
                self._paces = {}
        self._state.apply(event)
        if event.device:
            self._update(self.rows[event.device], event)

    def _update(self, row: _Row, event: Event) -> None:
        match event:
            case events.DeviceState():
                row.state = event.state
                row.doing = event.detail
                row.last_launch = ""
            case events.Planned():
                row.slot = event.slot
            case events.CaseStarted():
                row.doing = event.case
                row.last_launch = ""
                self._paces.setdefault(row.slot, _Pace(event.time, event.time))
            case events.Launched():
                row.doing = event.case
                row.last_launch = latency(event.launch.latency_ns)
            case events.CaseFinished(result=result) if result.status == "ok":
                if pace := self._paces.get(result.slot):
                    pace.measured += 1
                    pace.last_finish = event.time

    def counts(self, row: _Row) -> tuple[int, int]:
        return self._state.progress(row.slot)

    def seconds_left(self, row: _Row, now: float) -> float | None:
        pace = self._paces.get(row.slot)
        if not pace or not pace.measured or row.state in ("done", "failed"):
            return None
        ended, total = self.counts(row)
        seconds_a_case = (pace.last_finish - pace.first_start) / pace.measured
        return max(0.0, seconds_a_case * (total - ended) - (now - pace.last_finish))

    def render(self, height: int) -> Table:
        table = Table(box=None, expand=True, pad_edge=False, header_style="bold")
        for name in _COLUMNS:
            table.add_column(name, no_wrap=True, ratio=1 if name == "case" else None)
        rows = [(name, row) for name, row in list(self.rows.items()) if self._shows(name)]
        if len(rows) > height:
            rows.sort(key=lambda named: list(_STATE_STYLES).index(named[1].state))
            table.caption = f"and {len(rows) - height} more devices"
        for name, row in rows[:height]:
            ended, total = self.counts(row)
            seconds_left = self.seconds_left(row, time.time())
            table.add_row(
                Text(printable(name)),
                Text(row.state, _STATE_STYLES[row.state]),
                Text(printable(row.doing)),
                row.last_launch,
                ProgressBar(total or 1, ended, width=16),
                f"{ended}/{total}" if total else "",
                "" if seconds_left is None else duration(seconds_left),
            )
        return table


@contextmanager
def live_view(
    progress: Board, lines_for: Callable[[Event], Lines | None], stream: TextIO
) -> Iterator[Emit]:
    console = Console(file=stream, highlight=False)

    def show(event: Event) -> None:
        progress.observe(event)
        if described := lines_for(event):
            level, text = described
            with suppress(OSError):
                console.print(Text(text, _LEVEL_STYLES.get(level, "")), soft_wrap=True)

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
