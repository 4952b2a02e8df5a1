"""Search for the fastest correct build of each model, on each kind of device, and save it as a
suite."""

import os
import shlex
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ireebench_async.artifacts.formats.table import format_of
from ireebench_async.cli import asked, options, values
from ireebench_async.cli.again import resumed_request
from ireebench_async.cli.running import print_answer, print_json, run_async, warn
from ireebench_async.cli.terminal import prose, run_workflow
from ireebench_async.core.errors import UsageError
from ireebench_async.core.result import LATENCY
from ireebench_async.core.status import failed_if
from ireebench_async.core.text import printable
from ireebench_async.metrics.table import metric_names
from ireebench_async.record.request import Request, TuneOptions
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.support.files import write_atomically
from ireebench_async.tuning.pace import FEWEST_CLAIM_PAIRS
from ireebench_async.tuning.space import load_space
from ireebench_async.views.lines import line_printer
from ireebench_async.views.table import table
from ireebench_async.views.tuning import tuning_summary
from ireebench_async.workflow.conduct import FrontEnd
from ireebench_async.workflow.tune.preview import preview
from ireebench_async.workflow.tune.whole import Tuneup, tune, with_iree


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL ... [--budget 10m] [--save tuned.toml] [flags]"
    parser.add_argument("sources", nargs="*", metavar="SUITE.toml | MODEL")
    add = parser.add_argument_group("the search").add_argument
    add("--save", type=values.path, metavar="SUITE.toml", help="also write the tuned suite here")
    add(
        "--space",
        action="append",
        default=[],
        type=values.path,
        metavar="FILE",
        help="knobs and recipes of your own; repeatable",
    )
    add("--allow-precision", action="store_true", help="also try 16-bit floats")
    add(
        "--resume",
        type=values.path,
        metavar="DIR",
        help="go on with that search; a --budget is then further time",
    )
    add("--dry-run", action="store_true", help="print the searches, and what each may try")
    options.add_devices(parser)
    options.add_cases(parser)
    options.add_generation(parser)
    options.add_measuring(parser, "about how long it all takes (default: 10m for each search)")


def _save_path(args: Namespace) -> str | None:
    """Checked now, and not after the search."""
    if not args.save:
        return None
    path = args.save.absolute()
    if path.suffix.lower() != ".toml" or path.is_dir():
        raise UsageError(f"--save {args.save}: a suite is a file whose name ends in .toml.")
    inputs = [*args.sources, *args.space, args.devices_file or "devices.toml"]
    if any(path.resolve() == Path(each).expanduser().resolve() for each in inputs):
        raise UsageError(f"--save {args.save} would replace a file that this command reads.")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UsageError(f"--save {args.save}: cannot write in {folder}.")
    return str(path)


def _new_request(args: Namespace) -> Request:
    if not args.sources:
        raise UsageError("name a model or a suite to tune, or give --resume.")
    if set(metric_names(args.metric or ())) - {LATENCY}:
        raise UsageError("tune goes by latency alone. Give --metric to a run of the saved suite.")
    chosen = asked.suite_options(args)
    suite = with_iree(chosen.load(args.sources))
    for entry in suite.entries:
        if format_of(entry.model).is_compiled:
            raise UsageError(
                f"{entry.model.source} is compiled already. Tune the model that it came from."
            )
    devices_file = str(args.devices_file.absolute()) if args.devices_file else None
    own = TuneOptions(
        space=load_space(args.space),
        allow_precision=args.allow_precision,
        save=_save_path(args),
        devices_file=devices_file,
    )
    if args.no_verify and args.allow_precision:
        raise UsageError("--allow-precision needs the output check, to tell the error.")
    if args.no_verify:
        warn("with --no-verify, a build that is fast because it is wrong can win")
    if args.launches and args.launches < FEWEST_CLAIM_PAIRS:
        warn(f"a claim takes at least {FEWEST_CLAIM_PAIRS} launches, whatever --launches says")
    asked.warn_of_idle(args, ("case_budget", "precision"), "--budget sets the launches")
    (suite,) = asked.checked([suite], chosen)
    return replace(asked.request(args, "tune", suite), tune=own)


def _resumed_request(args: Namespace) -> Request:
    """It may be given further time, and another place for the suite."""
    request = resumed_request(Namespace(**vars(args) | {"budget": None}), "tune")
    own = request.tune
    assert own
    has_other_space = args.space and load_space(args.space) != own.space
    if has_other_space or (args.allow_precision and not own.allow_precision):
        raise UsageError("--resume goes on with the search's own space. Start a new one.")
    return replace(request, tune=replace(own, save=_save_path(args) or own.save))


def _dry_run(request: Request, args: Namespace) -> int:
    searches = run_async(lambda: preview(request, line_printer(sys.stderr)))
    blocks = []
    for search in searches:
        title = printable(" on ".join(filter(None, [search.case, search.devices])))
        if search.skip or search.error:
            blocks.append(f"{title}: {printable(search.skip or search.error or '')}")
            continue
        rows = [["recipe", each] for each in search.recipes]
        rows += [["change", each] for each in search.changes]
        blocks.append(f"{title}\n{table(['it may try', ''], rows, indent='  ')}")
    print_answer(searches, "\n\n".join(blocks), as_json=args.json)
    return failed_if(any(search.error for search in searches))


def _closing_text(tuneup: Tuneup) -> str:
    outcome = tuneup.outcome
    lines = [f"Results: {outcome.folder.path}"]
    if tuneup.run_command:
        lines.append(f"To run the tuned builds: {shlex.join(tuneup.run_command)}")
    if tuneup.has_ideas_left and not outcome.interrupted:
        folder = shlex.quote(str(outcome.folder.path))
        lines.append(f"To search further: ireebench tune --resume {folder} --budget 10m")
    blocks = [tuning_summary(tuneup.answers), "\n".join([*lines, outcome.verdict_text])]
    return printable("\n\n".join(filter(None, blocks)))


def request_for(args: Namespace) -> Request:
    if args.resume:
        return _resumed_request(args)
    return _new_request(args)


async def tune_as_asked(args: Namespace, request: Request, front_end: FrontEnd) -> Tuneup:
    if args.resume:
        return await tune(RunFolder(args.resume, request, resumed=True), front_end, args.budget)
    return await tune(RunFolder.create(args.out, request), front_end)


def main(args: Namespace) -> int:
    request = request_for(args)
    if args.dry_run:
        return _dry_run(request, args)
    tuneup = run_workflow(args, partial(tune_as_asked, args, request))
    text = _closing_text(tuneup)
    with suppress(OSError):  # on a full disk it is still shown
        write_atomically(tuneup.outcome.folder.path / "summary.txt", f"{text}\n")
    if args.json:
        print_json([answer for answers in tuneup.answers for answer in answers])
    print(f"\n{text}", file=prose(args))
    return tuneup.outcome.status
