"""What a night has to say of the alerts in its history: new ones, open ones and fixes."""

from pathlib import Path

from msgspec.structs import replace

from ireebench_async.core.device import slot_of
from ireebench_async.core.result import Identity, Result
from ireebench_async.metrics.table import METRICS
from ireebench_async.record.history_alerts import Alert
from ireebench_async.record.request import Request
from ireebench_async.record.run_folder import is_running
from ireebench_async.record.state import RunState
from ireebench_async.record.verdict import Outcome, Suspect

_SAID_BY_A_PERSON = {
    "acknowledged": "acknowledged",
    "claimed": "marked as fixed, which it is not yet",
}


class News:
    def __init__(self, request: Request, state: RunState, alerts: list[Alert]) -> None:
        self._request = request
        self._results = state.by_identity
        self._slots = {device.name: device.slot for device in request.devices}
        ours = [
            alert
            for alert in alerts
            if self.identity(alert)[0] in self._slots.values() and alert.metric in METRICS
        ]
        self.confirmed = [alert for alert in ours if alert.is_unresolved and self._is_news(alert)]
        self.fixed = [alert for alert in ours if alert.state == "fixed" and self._is_news(alert)]
        self.known = [
            alert
            for alert in ours
            if alert.is_unresolved and not self._is_news(alert) and self.result_for(alert)
        ]

    def identity(self, alert: Alert) -> Identity:
        return self._slots.get(alert.device) or slot_of(alert.device, alert.pool), alert.case

    def result_for(self, alert: Alert) -> Result | None:
        return self._results.get(self.identity(alert))

    def _is_news(self, alert: Alert) -> bool:
        """What this night has announced is still its verdict when it is resumed."""
        if alert.told_in:
            return alert.told_in == self._request.id
        if alert.confirmed_in == self._request.id or not alert.confirmed_folder:
            return True
        return not is_running(Path(alert.confirmed_folder))  # or that night will tell it

    def _line(self, alert: Alert, outcome: Outcome) -> Suspect:
        result = self.result_for(alert)
        ratio = alert.ratio
        if result and alert.metric in result.intervals:
            ratio = result.intervals[alert.metric].median / alert.before
        return Suspect(
            device=result.device if result else alert.device,
            case=alert.case,
            outcome=outcome,
            against_history=METRICS[alert.metric].cost(ratio),
            metric=alert.metric,
            alert=alert.id,
            since=alert.since,
            confirmed_in=alert.confirmed_in,
        )

    def confirmed_line(self, alert: Alert, earlier: Suspect | None) -> Suspect:
        """`earlier` is what this night has found out about it."""
        line = replace(
            self._line(alert, "confirmed"),
            ratio=alert.interval,
            last_good=alert.last_good,
            repeat=alert.attempts > 0,
        )
        if not earlier:
            return line
        return replace(
            line,
            note=earlier.note,
            dispatches=earlier.dispatches,
            trace=earlier.trace,
            timeline=earlier.timeline,
        )

    def known_line(self, alert: Alert) -> Suspect:
        note = f"confirmed at {alert.since}. Fix it, or use `ireebench history accept`"
        if alert.state in _SAID_BY_A_PERSON:
            note = f"confirmed at {alert.since}, and {_SAID_BY_A_PERSON[alert.state]}"
        if alert.note:
            note += f". Note: {alert.note}"
        return replace(self._line(alert, "known"), note=note)

    def fixed_line(self, alert: Alert, improvement: Suspect | None) -> Suspect:
        excess = METRICS[alert.metric].cost(alert.ratio)
        line = replace(
            self._line(alert, "fixed"),
            against_history=1 / excess,
            note=f"fixed at {alert.fixed_at}; it was {excess - 1:.1%} worse from {alert.since}",
            repeat=alert.attempts > 0,
        )
        if not improvement:
            return line
        return replace(line, against_history=improvement.against_history, ratio=improvement.ratio)
