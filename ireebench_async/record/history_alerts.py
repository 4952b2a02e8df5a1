"""Alerts, and their life in the history.

    suspect -> confirmed -> announced -> open -> fixed, accepted or noise

A person may make it `acknowledged`, or `claimed` as fixed. Nights treat both as open, and so check
the claim. A suspect that is cleared is removed. An alert is news, when it is confirmed and again
when it is fixed, until a night's reports and webhook have carried it.
"""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from ireebench_async.core.result import Ratio
from ireebench_async.metrics.table import METRICS
from ireebench_async.record.history_database import Database

State = Literal[
    "suspect",
    "confirmed",
    "announced",
    "open",
    "acknowledged",
    "claimed",
    "fixed",
    "accepted",
    "noise",
]
_UNRESOLVED = ("confirmed", "announced", "open", "acknowledged", "claimed")
CLOSED = ("fixed", "accepted", "noise")
# A run from the first release whose folder has gone has no command.
IS_NIGHT = "coalesce(command, 'nightly') = 'nightly'"


class Alert(Struct, frozen=True):
    """Runs are given by their names. Ratios are in the direction of the metric's own values."""

    id: int
    state: State
    series: int
    device: str
    pool: str | None
    case: str
    metric: str
    first_run: str  # the first night that was slower
    commit: str | None
    time: float
    ratio: float  # by A/B, or for a suspect by the history
    low: float | None
    high: float | None
    before: float  # the level that it left
    last_good: str | None
    baseline: str | None  # the fingerprint of the last good build
    confirmed_in: str | None
    confirmed_folder: str | None
    fixed_at: str | None  # a commit, or else a run
    fixed_time: float | None
    told_in: str | None  # None while it is news
    attempts: int  # to tell it
    good_run: str | None
    note: str | None = None  # the last that a person has left

    @property
    def is_closed(self) -> bool:
        return self.state in CLOSED

    @property
    def is_unresolved(self) -> bool:
        return self.state in _UNRESOLVED

    @property
    def since(self) -> str:
        return self.commit or self.first_run

    @property
    def interval(self) -> Ratio | None:
        if self.low is None or self.high is None:
            return None
        return Ratio(self.ratio, self.low, self.high)


class Slowdown(Struct, frozen=True, kw_only=True):
    """What makes an alert. Runs are given by their numbers."""

    series: int
    run: int
    ratio: float
    low: float | None = None
    high: float | None = None
    before: float
    good_run: int | None
    baseline: str | None
    confirming_run: int | None = None  # None for a suspect


class Alerts:
    def __init__(self, database: Database) -> None:
        self._rows = database.rows

    def all(self, metric: str | None = None) -> list[Alert]:
        """Oldest first."""
        rows = self._rows(
            """SELECT alerts.id, state, series, device, pool, series.name, metric,
                first.name, first.label, first.time, ratio, low, high, before, good.label, baseline,
                confirming.name, confirming.source, coalesce(fixing.label, fixing.name),
                fixing.time, telling.name, attempts, good.name, (
                    SELECT note FROM decided JOIN decisions ON decisions.id = decision
                    WHERE alert = alerts.id AND note != '' AND NOT is_undone
                    ORDER BY decision DESC LIMIT 1)
            FROM alerts JOIN series ON series.id = series JOIN runs first ON first.id = run
                LEFT JOIN runs good ON good.id = good_run
                LEFT JOIN runs confirming ON confirming.id = confirming_run
                LEFT JOIN runs fixing ON fixing.id = fixing_run
                LEFT JOIN runs telling ON telling.id = telling_run
            WHERE metric = coalesce(?, metric) ORDER BY first.time, alerts.id""",
            metric,
        )
        return [Alert(*row) for row in rows]

    def put(self, slowdown: Slowdown, replacing: int | None = None) -> int:
        """An alert keeps its id from the night on which it was a suspect."""
        [(alert_id,)] = self._rows(
            """INSERT OR REPLACE INTO alerts
                (id, state, series, run, ratio, low, high, before, good_run, baseline,
                confirming_run)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id""",
            replacing,
            "confirmed" if slowdown.confirming_run else "suspect",
            *astuple(slowdown),
        )
        return int(alert_id)

    def suspect_among(self, series_ids: Iterable[int]) -> int | None:
        query = "SELECT id FROM alerts WHERE series = ? AND state = 'suspect'"
        ids = (row[0] for series_id in series_ids for row in self._rows(query, series_id))
        return next(ids, None)

    def clear_suspect(self, alert_id: int) -> None:
        self._rows("DELETE FROM alerts WHERE id = ? AND state = 'suspect'", alert_id)

    def fix(self, alert_id: int, run: int) -> None:
        self._rows(
            """UPDATE alerts SET state = 'fixed', fixing_run = ?, telling_run = NULL, attempts = 0
            WHERE id = ? AND state NOT IN ('accepted', 'noise')""",
            run,
            alert_id,
        )

    def accept(self, series_id: int) -> int:
        """Returns how many were waiting for a fix or a verdict."""
        query = f"""UPDATE alerts SET state = 'accepted'
            WHERE series = ? AND state NOT IN {CLOSED} RETURNING 1"""
        return len(self._rows(query, series_id))

    def set_state(self, alert_id: int, state: State) -> None:
        self._rows("UPDATE alerts SET state = ? WHERE id = ?", state, alert_id)

    def count_attempt(self, alert_ids: Iterable[int]) -> None:
        """Before they are sent. If that is cut short, nobody knows whether they arrived."""
        for alert_id in alert_ids:
            self._rows("UPDATE alerts SET attempts = attempts + 1 WHERE id = ?", alert_id)

    def mark_told(self, alert_ids: Iterable[int], run_name: str) -> None:
        for alert_id in alert_ids:
            self._rows(
                """UPDATE alerts SET telling_run = (SELECT id FROM runs WHERE name = ?),
                    state = replace(state, 'confirmed', 'announced')
                WHERE id = ?""",
                run_name,
                alert_id,
            )

    def mark_still_open(self, alert_ids: Iterable[int]) -> None:
        query = "UPDATE alerts SET state = 'open' WHERE id = ? AND state = 'announced'"
        for alert_id in alert_ids:
            self._rows(query, alert_id)

    def adopt(self) -> None:
        """Give an alert to each confirmed slowdown that has none: a migrated or imported one."""
        orphans = self._rows(
            """SELECT series, run, confirmed, time, metric, time <= accepted
            FROM points JOIN runs ON runs.id = run JOIN series ON series.id = series
            WHERE confirmed AND (series, run) NOT IN (SELECT series, run FROM alerts)"""
        )
        for series, run, ratio, time, metric, is_accepted in orphans:
            if metric in METRICS and METRICS[metric].cost(ratio) > 1:
                self._adopt(series, run, ratio, time, metric, is_accepted=is_accepted)

    def _adopt(
        self, series: int, run: int, ratio: float, time: float, metric: str, *, is_accepted: bool
    ) -> None:
        """No A/B is at hand, so it counts as fixed by the first night that came halfway back."""
        nights = self._rows(
            f"""SELECT time, run, median, fingerprint FROM points JOIN runs ON runs.id = run
            WHERE series = ? AND median > 0 AND (standing OR run = ?) AND {IS_NIGHT}
            ORDER BY time""",
            series,
            run,
        )
        earlier = [night for night in nights if night[0] < time]
        own = next((value for _, its_run, value, _ in nights if its_run == run), None)
        if not own:
            return
        _, good_run, _, baseline = earlier[-1] if earlier else (None, None, None, None)
        before = own / ratio
        slowdown = Slowdown(
            series=series,
            run=run,
            ratio=ratio,
            before=before,
            good_run=good_run,
            baseline=baseline,
            confirming_run=run,
        )
        cost = METRICS[metric].cost
        halfway = cost(before) * cost(ratio) ** 0.5
        recoveries = (
            its_run for when, its_run, value, _ in nights if when > time and cost(value) < halfway
        )
        fixing_run = next(recoveries, None)
        state = "open"
        if fixing_run:
            state = "fixed"
        elif is_accepted:
            state = "accepted"
        self._rows(
            "UPDATE alerts SET state = ?, fixing_run = ?, telling_run = run WHERE id = ?",
            state,
            fixing_run,
            self.put(slowdown),
        )
