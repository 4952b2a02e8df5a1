"""The live table of `tune`: a row for each search, with its best so far."""

import time

from rich.table import Table
from rich.text import Text

from ireebench_async.core.events import Event, Standing
from ireebench_async.core.text import duration, printable
from ireebench_async.core.tuning import spelled

# Those at work come first, and so stay in sight when the terminal is short.
_STAGE_STYLES = {
    "confirming": "green",
    "measuring": "green",
    "compiling": "",
    "failed": "red",
    "queued": "dim",
    "done": "dim",
}
_COLUMNS = ("device", "model", "stage", "tried", "best so far", "with", "time left")


class Standings:
    def __init__(self) -> None:
        self._rows: dict[tuple[str, str], Standing] = {}

    def observe(self, event: Event) -> None:
        if isinstance(event, Standing):
            self._rows[event.device, event.case] = event

    def render(self, height: int) -> Table:
        table = Table(box=None, expand=True, pad_edge=False, header_style="bold")
        for name in _COLUMNS:
            table.add_column(name, no_wrap=True, ratio=1 if name == "with" else None)
        rows = list(self._rows.values())
        if len(rows) > height:
            rows.sort(key=lambda row: list(_STAGE_STYLES).index(row.stage))
            table.caption = f"and {len(rows) - height} more searches"
        for row in rows[:height]:
            model, _, place = row.case.partition("/iree/default/")
            time_left = ""
            if row.ends and row.stage not in ("done", "failed"):
                time_left = duration(max(row.ends - time.time(), 0))
            table.add_row(
                Text(printable(row.device)),
                Text(printable(f"{model} {place.partition('/')[0]}")),
                Text(row.stage, _STAGE_STYLES[row.stage]),
                str(row.tried),
                f"about {row.speedup:.2f}x faster" if row.best else "the default",
                Text(printable(spelled(row.best).replace("--iree-", ""))),
                time_left,
            )
        return table
