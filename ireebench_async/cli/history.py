"""Look at and look after the history of all runs."""

import json
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from ireebench_async.artifacts.cache import Cache
from ireebench_async.cli import options, values
from ireebench_async.cli.running import print_json
from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.core.text import latency, plural, printable, size
from ireebench_async.record import trends
from ireebench_async.record.history import History, open_history
from ireebench_async.views.table import table
from ireebench_async.workflow.archive import KEEP_DAYS, import_paths, prune

Action = Callable[[History, Namespace], tuple[object, str]]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--history",
        dest="outer_history",
        type=values.path,
        metavar="FILE",
        help="the history database",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: Action, *, cases: str | None = None) -> ArgumentParser:
        sub = commands.add_parser(name, help=action.__doc__, description=action.__doc__)
        sub.set_defaults(action=action)
        if cases:
            sub.add_argument(
                "cases", nargs=cases, metavar="CASE", help="a case, a model's name, or a pattern"
            )
            sub.add_argument("--device", action="append", default=[], metavar="GLOB")
        options.add_history(sub)
        options.add_json(sub)
        return sub

    command("changes", _changes, cases="*").add_argument(
        "--all", action="store_true", help="accepted ones too"
    )
    command("show", _show, cases="+")
    command("accept", _accept, cases="+")
    expect = command("expect-failure", _expect_failure, cases="*")
    expect.add_argument("--note", default="", help="why")
    expect.add_argument("--remove", action="store_true", help="expect it to pass again")
    command("import", _import).add_argument("paths", nargs="+", type=values.path, metavar="PATH")
    command("prune", _prune).add_argument(
        "--keep-days", type=values.count(100_000, 0), default=KEEP_DAYS, metavar="N"
    )


def _day(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def _no_such_case(history: History, args: Namespace) -> UsageError:
    known = {name for _, _, name, _ in trends.find_series(history, (), ())}
    return UsageError(
        f"the history has no timings of '{args.cases[0]}' on those devices. {suggest(args.cases[0], known)}"
    )


def _changes(history: History, args: Namespace) -> tuple[object, str]:
    """list the steps in every series, largest first"""
    found = [
        each
        for each in trends.changes(history, args.device, args.cases)
        if args.all or not each.accepted
    ]
    rows = (
        [
            f"{c.ratio - 1:+.1%}",
            c.device,
            c.case,
            latency(c.before_ns),
            c.commit or "",
            _day(c.time),
            "; ".join(filter(None, [c.note, "accepted" * c.accepted])),
        ]
        for c in found
    )
    return found, table(
        ["change", "device", "case", "was", "commit", "when", "notes"],
        rows,
        right=["change", "was"],
    ) or "No changes."


def _show(history: History, args: Namespace) -> tuple[object, str]:
    """list a case's timings, oldest first"""
    document, blocks = [], []
    for series, device, case, conditions in trends.find_series(history, args.device, args.cases):
        if points := history.points(series):
            notes = [None, *map(trends.software_change, points, points[1:])]
            listed = [
                {"time": p.time, "commit": p.label, "median_ns": p.median, "note": n}
                for p, n in zip(points, notes, strict=True)
            ]
            document.append({"device": device, "case": case, "points": listed})
            rows = (
                [_day(p.time), p.label or "", latency(p.median), note or ""]
                for p, note in zip(points, notes, strict=True)
            )
            blocks.append(
                f"{case} on {device} ({', '.join(f'{key} {value}' for key, value in json.loads(conditions).items())})\n"
                + table(
                    ["when", "commit", "latency", "notes"], rows, right=["latency"], indent="  "
                )
            )
    if not document:
        raise _no_such_case(history, args)
    return document, "\n\n".join(blocks)


def _accept(history: History, args: Namespace) -> tuple[object, str]:
    """take a case's latest timing as its new baseline"""
    if not (count := trends.accept(history, args.device, args.cases)):
        raise _no_such_case(history, args)
    return {"series": count}, f"Accepted the latest timing of {count:,} series."


def _expect_failure(history: History, args: Namespace) -> tuple[object, str]:
    """let a case fail without failing the nightly; without a case, list those that may"""
    with history.writing():
        for rule in ((device, case) for device in args.device or ["*"] for case in args.cases):
            if not args.remove:
                history.db.execute(
                    "INSERT OR REPLACE INTO expected_failures VALUES (?, ?, ?)", (*rule, args.note)
                )
            elif not history.db.execute(
                "DELETE FROM expected_failures WHERE device = ? AND name = ?", rule
            ).rowcount:
                raise UsageError(
                    f"'{rule[1]}' on '{rule[0]}' is not expected to fail. Run this without a case to see what is."
                )
            if not args.remove and not trends.find_series(history, rule[:1], rule[1:]):
                print(
                    f"warning: no case in the history matches '{rule[1]}' on '{rule[0]}'",
                    file=sys.stderr,
                )
    rules, header = history.expected_failures(), ["device", "case", "note"]
    return [dict(zip(header, rule, strict=True)) for rule in rules], table(
        header, rules
    ) or "No failures are expected."


def _import(history: History, args: Namespace) -> tuple[object, str]:
    """add run folders, folders of runs, or IREE's old result files, oldest first"""
    runs, results = import_paths(history, args.paths)
    trends.analyse(history)
    return {
        "runs": runs,
        "results": results,
    }, f"Imported {plural(results, 'result')} from {plural(runs, 'run')}."


def _prune(history: History, args: Namespace) -> tuple[object, str]:
    """remove cached files that are old, and that no recent result names"""
    freed = prune(history, Cache(), args.keep_days)
    return {"freed_bytes": freed}, f"Freed {size(freed)}."


def main(args: Namespace) -> int:
    with open_history(args.history or args.outer_history) as history:
        document, text = args.action(history, args)
    print_json(document) if args.json else print(printable(text))
    return 0
