"""Set two runs, or two commits of the history, against each other: what changed, and what
differs."""

from argparse import ArgumentParser, Namespace
from functools import partial

from ireebench_async.cli import asked, options, values
from ireebench_async.cli.running import print_json, warn
from ireebench_async.cli.terminal import prose, run_workflow
from ireebench_async.core.difference import Contrast
from ireebench_async.core.errors import UsageError
from ireebench_async.core.events import Conclusion
from ireebench_async.record.history import open_history
from ireebench_async.support.files import write_atomically
from ireebench_async.views.comment import comment
from ireebench_async.views.contrast import contrast_text
from ireebench_async.views.html import html_report
from ireebench_async.views.report import Report
from ireebench_async.workflow.compare import Comparing
from ireebench_async.workflow.sides import narrowed_sides, open_side


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s A B [flags]"
    add = parser.add_argument
    add("a", metavar="A", help="the earlier: a run's folder, or a commit or a run in the history")
    add("b", metavar="B", help="the later")
    for flag, what in (("--only", "models or cases"), ("--device", "devices")):
        add(
            flag, action="append", default=[], metavar="GLOB", help=f"only these {what}; repeatable"
        )
    add(
        "--metric",
        action="append",
        metavar="NAME",
        help="what is judged (default: latency); repeatable",
    )
    options.add_verdicts(parser)
    add("--markdown", type=values.path, metavar="FILE")
    add("--html", type=values.path, metavar="FILE")
    options.add_history(parser)
    options.add_json(parser)
    add = parser.add_argument_group("confirming").add_argument
    add("--confirm", action="store_true", help="rerun the suspects in pairs, from the cached bytes")
    add("--dispatches", action="store_true", help="then also show where the time changed")
    add(
        "--devices-file",
        type=values.path,
        metavar="FILE",
        help="default: the devices as B reached them",
    )
    add("--out", type=values.path, metavar="DIR", help="for the reruns (default runs/<time>)")
    add("--verbose", "-v", action="store_true", help="show every launch")
    add("--case-budget", type=values.some_seconds, metavar="TIME", help="for a pair (default 2m)")
    add("--cooldown", type=values.seconds, metavar="SECONDS", help="default: as in B")
    add(
        "--lease-wait", type=values.seconds, metavar="TIME", help="for a device in use (default 1h)"
    )


def comparing_for(args: Namespace) -> Comparing:
    if not args.confirm:
        of_reruns = ("devices_file", "out", "case_budget", "cooldown", "lease_wait")
        asked.warn_of_idle(args, of_reruns, "it is for --confirm")
    history = partial(open_history, args.history, warn)
    sides = [open_side(name, history) for name in (args.a, args.b)]
    a, b = narrowed_sides(sides, args.only, args.device)
    comparing = Comparing(a, b, asked.settings_for_reruns(args))
    if (
        args.dispatches
        and not args.confirm
        and not any(row.dispatches for row in comparing.contrast.cases)
    ):
        raise UsageError("these runs kept no dispatches. Add --confirm, which measures them.")
    return comparing


def write_files(args: Namespace, contrast: Contrast) -> None:
    if args.markdown:
        write_atomically(args.markdown, comment(contrast))
    if args.html:
        report = Report(args.html.parent, Conclusion(0, ""), contrast=contrast)
        write_atomically(args.html, html_report(report, args.html.parent))


def main(args: Namespace) -> int:
    comparing = comparing_for(args)
    if args.confirm:
        run_workflow(args, partial(comparing.confirm, args.devices_file, args.out))
    contrast = comparing.contrast
    if args.json:
        print_json(contrast)
    print(contrast_text(contrast), file=prose(args))
    if comparing.outcome:
        print(f"Reruns: {comparing.outcome.folder.path}", file=prose(args))
    write_files(args, contrast)
    return comparing.status
