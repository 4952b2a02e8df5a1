"""A night in a few plain lines, in the form that each chat service takes."""

import html
import re
from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

from ireebench_async.core.text import printable
from ireebench_async.metrics.table import cost_of
from ireebench_async.views.alerts import alert_views
from ireebench_async.views.report import Item, Report, beside_alerts, night_items

Body = dict[str, object]
PLAIN_JSON = "json"
# Together these stay within Discord's 2,000 characters, which is the tightest limit.
_MOST_FINDINGS = 7
_LONGEST_LINE = 180


def _one_line(text: str) -> str:
    """Too long a line loses its middle, since a case's or a file's name ends in what matters."""
    line = " ".join(printable(text).split())
    if len(line) <= _LONGEST_LINE:
        return line
    half = _LONGEST_LINE // 2 - 2
    return f"{line[:half]}...{line[-half:]}"


def _worst_first(item: Item) -> tuple[bool, float]:
    return not item.alarming, -cost_of(item.metric, item.ratio)


def night_lines(report: Report) -> list[str]:
    """The headline, the worst changes, what else went wrong, and where the report is."""
    verdict = report.verdict
    alerts = alert_views(verdict)
    items = sorted(beside_alerts(night_items(verdict), verdict), key=_worst_first)
    findings = [f"{item.change} {item.case} on {item.device}: {item.label}" for item in items]
    alarms = sum(item.alarming for item in items)
    findings[alarms:alarms] = report.conclusion.details
    findings[:0] = (line for alert in alerts for line in (alert.title, *alert.causes[:2]))
    lines = [f"ireebench: {report.headline}", *findings[:_MOST_FINDINGS]]
    if findings[_MOST_FINDINGS:]:
        lines.append(f"and {len(findings) - _MOST_FINDINGS} more")
    return [*lines, f"Report: {(report.folder / 'report.html').absolute()}"]


def _as_code(lines: Sequence[str]) -> str:
    """So that a name is no markup."""
    return "```\n" + "\n".join(lines).replace("`", "'") + "\n```"


def _slack(lines: Sequence[str]) -> Body:
    return {"text": html.escape("\n".join(lines), quote=False), "mrkdwn": False}


def _discord(lines: Sequence[str]) -> Body:
    return {"content": _as_code(lines), "allowed_mentions": {"parse": []}}


def _google_chat(lines: Sequence[str]) -> Body:
    return {"text": _as_code(lines).replace("<users/", "< users/")}  # which would be a mention


def _teams(lines: Sequence[str]) -> Body:
    headline, *others = lines
    blocks: list[Body] = [{"type": "TextBlock", "text": headline, "weight": "Bolder", "wrap": True}]
    # A run of text, unlike a block, is not read as Markdown.
    runs = ({"type": "TextRun", "text": line} for line in others)
    blocks += ({"type": "RichTextBlock", "inlines": [run]} for run in runs)
    card = {"type": "AdaptiveCard", "version": "1.2", "body": blocks}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


# By name: a pattern for its hosts, and its body.
_SERVICES: dict[str, tuple[str, Callable[[Sequence[str]], Body]]] = {
    "slack": (r"hooks\.slack(-gov)?\.com", _slack),
    "discord": (r"(\w+\.)?discord(app)?\.com", _discord),
    "google-chat": (r"chat\.googleapis\.com", _google_chat),
    "teams": (r".+\.(webhook\.office|logic\.azure|api\.powerplatform)\.com", _teams),
}
FORMATS = (PLAIN_JSON, *_SERVICES)


def format_for(url: str) -> str:
    address = urlsplit(url)
    for name, (hosts, _) in _SERVICES.items():
        if re.fullmatch(hosts, address.hostname or ""):
            # Discord takes Slack's body at an address that ends so.
            return "slack" if address.path.endswith("/slack") else name
    return PLAIN_JSON


def chat_body(service: str, lines: Sequence[str]) -> Body:
    _, body = _SERVICES[service]
    return body([_one_line(line) for line in lines])
