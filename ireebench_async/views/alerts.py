"""One cause and all that it made worse, in words that every form of a night's report shares."""

from dataclasses import dataclass

from ireebench_async.core.result import LATENCY
from ireebench_async.core.text import listed, plural
from ireebench_async.metrics.table import cost_of, title_of
from ireebench_async.record.differences import some_names
from ireebench_async.record.verdict import AlertGroup, NightlyVerdict, Suspect
from ireebench_async.views.contrast import interval_of, percent
from ireebench_async.views.growth import GROWTH_COLUMNS, growth_rows
from ireebench_async.views.markdown import code_block, inert, markdown_table
from ireebench_async.views.names import ShortNames, short_names
from ireebench_async.views.table import table

COLUMNS = ("change", "in", "case", "device", "range")
_MOST_ROWS = 12
_TABLE_CHARACTERS = 1500


def new_over_old(line: Suspect) -> float:
    """By its rerun, or else by its history, which is stored so that more is worse."""
    if line.ratio:
        return line.ratio.estimate
    return cost_of(line.metric, line.against_history)


@dataclass(frozen=True)
class AlertView:
    group: AlertGroup
    lines: list[Suspect]  # the worst first
    faster_cases: int = 0  # of these very ones

    @property
    def title(self) -> str:
        group = self.group
        worst = group.cases[0]
        what = f"{worst.case} on {worst.device}"
        cases = {(each.device, each.case) for each in group.cases}
        amount = percent(worst.ratio)
        if len(cases) > 1:
            devices = {device for device, _ in cases}
            what = f"{plural(len(cases), 'case')} on {plural(len(devices), 'device')}"
            amount = f"up to {amount}"
        return f"Alert {group.id}: {title_of(worst.metric)} {amount} in {what}"

    @property
    def causes(self) -> list[str]:
        of_build = [f"Cause: {each}" for each in self.group.differences if each.of_build]
        return of_build or [f"Cause: {self.group.cause}"]

    @property
    def context(self) -> list[str]:
        group = self.group
        since = f"Since {group.since}"
        if group.last_good:
            since += f". Last good: {group.last_good}"
        lines = [since]
        # Both builds were rerun on the device as it is now.
        lines += [
            f"Also changed, but not the cause: {each}"
            for each in group.differences
            if not each.of_build
        ]
        if group.unchanged:
            lines.append(f"The same: {listed(group.unchanged)}")
        if self._names.common:
            lines.append(f"All cases are {self._names.common}")
        if self.faster_cases:
            lines.append(f"For that, {plural(self.faster_cases, 'case')} of these got faster")
        if any(line.repeat for line in self.lines):
            lines.append("This may have reached you before")
        return lines

    @property
    def _names(self) -> ShortNames:
        return short_names(line.case for line in self.lines)

    @property
    def rows(self) -> list[list[str]]:
        """Devices with the very same change, as of a size, share a row."""
        has_other_metrics = any(line.metric != LATENCY for line in self.lines)
        names = self._names.by_key
        devices: dict[tuple[str, ...], list[str]] = {}
        for line in self.lines:
            change = percent(new_over_old(line))
            detail = interval_of(line.ratio) or line.note or ""
            metric = title_of(line.metric) if has_other_metrics else ""
            devices.setdefault((change, metric, names[line.case], detail), []).append(line.device)
        return [[*row[:3], some_names(own, "device"), row[3]] for row, own in devices.items()]

    @property
    def explained(self) -> Suspect | None:
        return next((line for line in self.lines if growth_rows(line.dispatches)), None)

    @property
    def dispatch_title(self) -> str:
        line = self.explained
        if not line:
            return ""
        return f"Where {line.case} on {line.device} changed"

    @property
    def dispatch_rows(self) -> list[list[str]]:
        if not self.explained:
            return []
        return growth_rows(self.explained.dispatches)


def alert_views(verdict: NightlyVerdict) -> list[AlertView]:
    lines = {line.alert: line for line in verdict.confirmed}
    improved = verdict.with_outcome("improved")
    faster = {(line.device, line.case) for line in improved if line.metric == LATENCY}
    views = []
    for group in verdict.alerts:
        own = [lines[each.alert] for each in group.cases if each.alert in lines]
        views.append(
            AlertView(group, own, len(faster & {(line.device, line.case) for line in own}))
        )
    return views


def alert_text(alert: AlertView) -> str:
    rows = alert.rows
    lines = [alert.title, *(f"  {line}" for line in [*alert.causes, *alert.context])]
    lines.append(table(COLUMNS, rows[:_MOST_ROWS], right=COLUMNS[:1], indent="    "))
    if rows[_MOST_ROWS:]:
        lines.append(f"    and {len(rows) - _MOST_ROWS:,} more")
    if alert.explained:
        lines.append(f"  {alert.dispatch_title}:")
        lines.append(
            table(GROWTH_COLUMNS, alert.dispatch_rows, right=GROWTH_COLUMNS[1:], indent="    ")
        )
    lines.append(f"  If it is intended: {alert.group.accept_command}")
    lines.append(f"  Next: {alert.group.next_command}")
    return "\n".join(lines)


def alert_markdown(alert: AlertView) -> str:
    facts = [f"**{inert(cause)}**" for cause in alert.causes] + list(map(inert, alert.context))
    blocks = [
        f"### {inert(alert.title)}",
        "\n".join(f"- {fact}" for fact in facts),
        markdown_table(
            COLUMNS, alert.rows, right=COLUMNS[:1], room=_TABLE_CHARACTERS, is_sparse=True
        ),
    ]
    if alert.explained:
        blocks.append(f"{inert(alert.dispatch_title)}:")
        blocks.append(markdown_table(GROWTH_COLUMNS, alert.dispatch_rows, right=GROWTH_COLUMNS[1:]))
    blocks.append(f"If it is intended: {inert(alert.group.accept_command)}. Next:")
    blocks.append(code_block(alert.group.next_command))
    return "\n\n".join(blocks)
