"""The commands, as async functions."""

from collections.abc import Sequence
from typing import Unpack

from ireebench_async.api import keywords
from ireebench_async.api.asking import Call, texts
from ireebench_async.api.keywords import Path, Texts
from ireebench_async.api.values import Finished
from ireebench_async.cli import ab as ab_command
from ireebench_async.cli import bisect as bisect_command
from ireebench_async.cli import compare as compare_command
from ireebench_async.cli import nightly as nightly_command
from ireebench_async.cli import replay as replay_command
from ireebench_async.cli import run as run_command
from ireebench_async.cli import tune as tune_command
from ireebench_async.cli.terminal import history_for
from ireebench_async.core.difference import Contrast
from ireebench_async.core.errors import IreebenchError
from ireebench_async.core.result import Comparison, Result
from ireebench_async.core.tuning import Tuned
from ireebench_async.record.verdict import NightlyVerdict
from ireebench_async.workflow import run as running
from ireebench_async.workflow.conduct import Outcome

Sources = Path | Sequence[Path]


def _written(outcome: Outcome) -> Outcome:
    if outcome.folder.write_error:
        raise IreebenchError(outcome.folder.write_error)
    return outcome


async def run(
    sources: Sources = (),
    *,
    devices: Texts = (),
    devices_file: Path | None = None,
    out: Path | None = None,
    launches: int | None = None,
    verify: bool = True,
    commit: str | None = None,
    **options: Unpack[keywords.RunOptions],
) -> Finished[Result]:
    """Benchmark suites or models. They go into a history only if one is named."""
    named: dict[str, object] = {
        "devices": devices,
        "devices_file": devices_file or None,
        "out": out or None,
    }
    named |= {"launches": launches, "verify": bool(verify), "commit": commit}
    call = Call(run_command.add_arguments, texts(sources), {**named, **options})
    args = call.args
    request = await call.prepare(run_command.request_for)
    if not request:
        return Finished()
    if not args.resume:
        outcome = await running.run(request, args.out, call.front_end())
    elif request.command == "nightly":
        outcome = (await nightly_command.resuming(args)(call.front_end(history_for(args)))).outcome
    else:
        outcome = await running.resume(args.resume, call.front_end())
    return Finished(outcome.results, _written(outcome))


async def ab(
    a: Path | None = None, b: Path | None = None, **options: Unpack[keywords.AbOptions]
) -> Finished[Comparison]:
    """B over A, for each case on each device. A pair that could not be measured has an `error`."""
    call = Call(ab_command.add_arguments, list(filter(None, [a, b])), options)
    request = await call.prepare(ab_command.request_for)
    compared = await ab_command.ab_as_asked(call.args, request, call.front_end())
    ab_command.write_comment(call.args, compared)
    return Finished(compared.comparisons, _written(compared.outcome))


async def compare(a: Path, b: Path, **options: Unpack[keywords.CompareOptions]) -> Contrast:
    """Two runs' folders, or two commits or runs of the history."""
    call = Call(compare_command.add_arguments, [a, b], options)
    args = call.args
    both = await call.prepare(compare_command.comparing_for)
    if args.confirm:
        await both.confirm(args.devices_file, args.out, call.front_end())
    contrast = both.contrast
    compare_command.write_files(args, contrast)
    return contrast


async def bisect(modules: Sources = (), **options: Unpack[keywords.BisectOptions]) -> Finished[str]:
    """The first slow one of these modules or runs, oldest first, or the range that holds it.

    Empty if the newest is not slower. Raises `IreebenchError` if that cannot be told.
    """
    call = Call(bisect_command.add_arguments, texts(modules), options)
    request, builds = await call.prepare(bisect_command.prepared)
    bisected = await bisect_command.bisect_as_asked(call.args, request, builds, call.front_end())
    if bisected.problem:
        raise IreebenchError(f"no answer: {bisected.problem}")
    return Finished(bisected.first_slow, bisected.outcome)


async def tune(sources: Sources = (), **options: Unpack[keywords.TuneOptions]) -> Finished[Tuned]:
    """Search for the fastest correct build of each model, on each kind of device."""
    call = Call(tune_command.add_arguments, texts(sources), options)
    request = await call.prepare(tune_command.request_for)
    tuneup = await tune_command.tune_as_asked(call.args, request, call.front_end())
    answers = (answer for own in tuneup.answers for answer in own)
    return Finished(answers, _written(tuneup.outcome))


async def nightly(
    sources: Sources = (), **options: Unpack[keywords.NightlyOptions]
) -> NightlyVerdict:
    """Sweep, judge by the history, which is the usual one unless another is named, and report."""
    call = Call(nightly_command.add_arguments, texts(sources), options)
    args = call.args
    request = await call.prepare(nightly_command.request_for)
    work = nightly_command.starting(args, request)
    if args.resume:
        work = nightly_command.resuming(args)
    night = await work(call.front_end(history_for(args)))
    _written(night.outcome)
    assert night.verdict  # only a signal leaves none, and those are the caller's
    return night.verdict


async def replay(
    folder: Path, case: str, **options: Unpack[keywords.ReplayOptions]
) -> Finished[Result]:
    """Repeat a run's results of a case, a model or a pattern, with the same bytes."""
    call = Call(replay_command.add_arguments, [folder, case], options)
    request = await call.prepare(replay_command.request_for)
    outcome = await running.run(request, call.args.out, call.front_end())
    return Finished(outcome.results, _written(outcome))
