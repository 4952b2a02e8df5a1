"""Look at and look after the history of all runs."""

import json
import re
import sys
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

from ireebench_async.artifacts.cache import Cache
from ireebench_async.cli import options, values
from ireebench_async.cli.running import print_answer, warn
from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.core.provenance import Provenance
from ireebench_async.core.result import LATENCY
from ireebench_async.core.status import Status
from ireebench_async.core.text import plural, printable, size
from ireebench_async.metrics.table import METRICS
from ireebench_async.record import trends, triage
from ireebench_async.record.causes import ALERT, alerts_with, group_alerts
from ireebench_async.record.history import ExpectedFailure, History, Point, open_history
from ireebench_async.record.history_decisions import Remark
from ireebench_async.record.request import KEEP_DAYS
from ireebench_async.support import controller
from ireebench_async.views.history import alerts_listing, changes_table, points_table
from ireebench_async.views.table import table
from ireebench_async.workflow.archive import import_paths
from ireebench_async.workflow.pruning import prune


@dataclass(frozen=True)
class _Answer:
    document: object  # for --json
    text: str
    status: Status = Status.OK


_Action = Callable[[History, Namespace], _Answer]
_ALERT_FIELDS = (
    *("id", "state", "device", "case", "metric", "commit", "time"),
    *("ratio", "low", "high", "last_good", "fixed_at", "note"),
)


def add_arguments(parser: ArgumentParser) -> None:
    # It is also taken before the subcommand, under a name that the subcommand's default spares.
    parser.add_argument(
        "--history",
        dest="outer_history",
        type=values.path,
        metavar="FILE",
        help="the history database",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: _Action, *, cases: str | None = None) -> ArgumentParser:
        sub = commands.add_parser(name, help=action.__doc__, description=action.__doc__)
        sub.set_defaults(action=action)
        if cases:
            sub.add_argument(
                "cases",
                nargs=cases,
                metavar="CASE",
                help="a case, a model's name, or a pattern. `accept` also takes alert:ID",
            )
            sub.add_argument("--device", action="append", default=[], metavar="GLOB")
        options.add_history(sub)
        options.add_json(sub)
        return sub

    changes = command("changes", _changes, cases="*")
    changes.add_argument("--all", action="store_true", help="accepted ones too")
    alerts = command("alerts", _alerts, cases="*")
    alerts.add_argument("--all", action="store_true", help="closed ones too")
    show = command("show", _show, cases="+")
    accept = command("accept", _accept, cases="+")
    accept.add_argument("--note", default="", help="why")
    for sub in (changes, show):
        options.add_series_metric(sub, LATENCY)
        sub.set_defaults(metric=LATENCY)
    for sub in (alerts, accept):
        options.add_series_metric(sub, "all")
    expect = command("expect-failure", _expect_failure, cases="*")
    expect.add_argument("--note", default="", help="why")
    expect.add_argument("--remove", action="store_true", help="expect it to pass again")
    command("import", _import).add_argument("paths", nargs="+", type=values.path, metavar="PATH")
    command("prune", _prune).add_argument(
        "--keep-days", type=values.count(100_000, 0), default=KEEP_DAYS, metavar="N"
    )


def _no_such_case(history: History, case: str, metric: str) -> UsageError:
    if metric != LATENCY and trends.find_series(history, (), [case]):
        return UsageError(
            f"the history has no {METRICS[metric].title} of '{case}' on those devices."
        )
    hint = suggest(case, {series.case for series in history.watched_series()} - {case})
    return UsageError(f"the history has no timings of '{case}' on those devices. {hint}")


def _warn_of_unmatched(history: History, args: Namespace) -> None:
    """A misspelt name would otherwise get "No alerts", or be passed over."""
    if not args.cases and not args.device:
        return
    known = [series for metric in METRICS for series in history.watched_series(metric)]
    cases = {series.case for series in known}
    devices = {series.device for series in known}
    for kind, patterns, names in (("case", args.cases, cases), ("device", args.device, devices)):
        for pattern in patterns:
            if not any(trends.is_selected(name, [pattern]) for name in names):
                warn(f"no {kind} in the history matches '{pattern}'")


def _changes(history: History, args: Namespace) -> _Answer:
    """list the steps in every series, largest first"""
    _warn_of_unmatched(history, args)
    changes = trends.changes(history, args.device, args.cases, args.metric)
    if not args.all:
        changes = [change for change in changes if not change.accepted]
    return _Answer(changes, changes_table(changes, METRICS[args.metric]) or "No changes.")


def _alerts(history: History, args: Namespace) -> _Answer:
    """list the suspects and slowdowns that nights have found, newest first"""
    _warn_of_unmatched(history, args)
    alerts = [
        alert
        for alert in reversed(history.alerts.all(args.metric))
        if trends.is_selected(alert.device, args.device)
        and trends.is_selected(alert.case, args.cases)
        and (args.all or not alert.is_closed)
    ]
    groups = {each.alert: group for group in group_alerts(history, alerts) for each in group.cases}
    document = [
        {name: getattr(alert, name) for name in _ALERT_FIELDS}
        | {"group": groups[alert.id].id, "cause": groups[alert.id].cause}
        for alert in alerts
    ]
    return _Answer(document, alerts_listing(alerts, groups) or "No alerts.")


def _point_document(
    point: Point, note: str | None, origin: Provenance, metric: str
) -> dict[str, object]:
    document: dict[str, object] = {
        "time": point.time,
        "commit": point.label,
        "median": point.median,
        "note": note,
    }
    if metric == LATENCY:
        document["median_ns"] = point.median
    return document | {
        "inputs": origin.inputs,
        "built_with": origin.built_with,
        "notes": origin.notes,
    }


def _show(history: History, args: Namespace) -> _Answer:
    """list a case's timings, oldest first"""
    document = []
    blocks = []
    for series in trends.find_series(history, args.device, args.cases, args.metric):
        points = history.points(series.id)
        if not points:
            continue
        noted = list(zip(points, trends.software_notes(points), strict=True))
        origins = defaultdict(Provenance, history.provenances(series.id))
        listed = [
            _point_document(point, note, origins[point.run], args.metric) for point, note in noted
        ]
        document.append({"device": series.device, "case": series.case, "points": listed})
        conditions = ", ".join(map(" ".join, json.loads(series.conditions).items()))
        listing = points_table(noted, origins, METRICS[args.metric])
        blocks.append(f"{series.case} on {series.device} ({conditions})\n{listing}")
    if not document:
        raise _no_such_case(history, args.cases[0], args.metric)
    _warn_of_unmatched(history, args)
    return _Answer(document, "\n\n".join(blocks))


def _accept_alerts(history: History, ids: list[int], remark: Remark) -> _Answer:
    alerts = []
    for alert_id in ids:
        own = alerts_with(history, alert_id)
        if not own:
            raise UsageError(
                f"the history has no alert {alert_id}. See `ireebench history alerts`."
            )
        alerts += own
    count = 0
    if not all(alert.is_closed for alert in alerts):
        count = triage.decide(history, alerts, "accept", remark).series
    return _Answer({"series": count}, f"Accepted the latest night of {count:,} series.")


def _accept(history: History, args: Namespace) -> _Answer:
    """take a case's latest numbers as its new baseline"""
    remark = Remark(controller.person(), args.note)
    are_alerts = [re.fullmatch(rf"{ALERT}\d{{1,15}}", case) for case in args.cases]
    if any(are_alerts):
        if args.device or args.metric or not all(are_alerts):
            raise UsageError(
                f"{ALERT}ID accepts a whole alert, so it takes no case, --device or --metric. "
                "For a part of it, name the cases alone."
            )
        ids = [int(case.removeprefix(ALERT)) for case in args.cases]
        with history.writing():
            return _accept_alerts(history, ids, remark)
    metrics = [args.metric] if args.metric else list(METRICS)
    count = triage.accept_cases(history, args.device, args.cases, metrics, remark)
    if not count:
        raise _no_such_case(history, args.cases[0], metrics[0])
    _warn_of_unmatched(history, args)
    return _Answer({"series": count}, f"Accepted the latest timing of {count:,} series.")


def _expect_failure(history: History, args: Namespace) -> _Answer:
    """let a case fail without failing the nightly; without a case, list those that may"""
    with history.writing():
        for device, case in product(args.device or ["*"], args.cases):
            named = f"'{case}' on '{device}'"
            if not args.remove:
                history.expect_failure(ExpectedFailure(device, case, args.note))
                if not trends.find_series(history, [device], [case]):
                    warn(f"no case in the history matches {named}")
            elif not history.expect_success(device, case):
                raise UsageError(
                    f"{named} is not expected to fail. Run this without a case to see what is."
                )
    rules = history.expected_failures()
    rows = [[rule.device, rule.case, rule.note] for rule in rules]
    return _Answer(rules, table(["device", "case", "note"], rows) or "No failures are expected.")


def _import(history: History, args: Namespace) -> _Answer:
    """add run folders, folders of runs, or IREE's old result files, oldest first"""
    imported = import_paths(history, args.paths)
    for error in imported.errors:
        print(printable(f"ireebench: {error}"), file=sys.stderr)
    trends.analyse(history)
    text = f"Imported {plural(imported.results, 'result')} from {plural(imported.runs, 'run')}."
    if not imported.errors:
        return _Answer(imported, text)
    return _Answer(imported, f"{text} {len(imported.errors):,} could not be read.", Status.USAGE)


def _prune(history: History, args: Namespace) -> _Answer:
    """remove cached files that are old, and that no recent result names"""
    freed = prune(history, Cache(), args.keep_days)
    return _Answer({"freed_bytes": freed}, f"Freed {size(freed)}.")


def main(args: Namespace) -> int:
    path = args.history or args.outer_history
    if path and not path.exists() and args.action is not _import:
        warn(f"the history {path} did not exist, so it is empty")
    with open_history(path, warn) as history:
        answer: _Answer = args.action(history, args)
    print_answer(answer.document, printable(answer.text), as_json=args.json)
    return answer.status
