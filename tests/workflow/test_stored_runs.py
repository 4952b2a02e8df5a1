"""Workflows over runs that a sweeper makes up, so that they need no device and no time."""

from pathlib import Path

import anyio.to_thread
import pytest
from msgspec.structs import replace

from ireebench_async.analysis.paired import verdict_on
from ireebench_async.cli import replay
from ireebench_async.cli.main import Parser, main
from ireebench_async.core.device import Device
from ireebench_async.core.errors import UsageError
from ireebench_async.core.events import CaseFinished, Compared, RunStarted
from ireebench_async.core.generation import PREFILL
from ireebench_async.core.result import LATENCY, Comparison, Interval, Ratio
from ireebench_async.core.settings import Settings
from ireebench_async.metrics.table import METRICS
from ireebench_async.record.history import open_history
from ireebench_async.record.history_jobs import Target
from ireebench_async.record.request import BisectOptions, NightOptions, Request, TuneOptions
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.suite.suite import Suite
from ireebench_async.tuning.space import load_space
from ireebench_async.workflow.conduct import FrontEnd
from ireebench_async.workflow.earlier import finisher_of
from ireebench_async.workflow.nightly import nightly
from ireebench_async.workflow.reruns import Pair, Reruns
from ireebench_async.workflow.run import run
from ireebench_async.workflow.subjects import obstacles_by_action
from tests import samples

PHONE = Device(name="phone", transport="local")
HISTORY = Path("history.db")


def request(command="run", devices=(PHONE,), **settings):
    return Request(
        command=command, settings=Settings(**settings), suite=Suite(entries=()), devices=devices
    )


def measured(latency=100, rate=100, **fields):
    """Its recipe holds the truth, which a rerun then finds."""
    recipe = samples.recipe(env={LATENCY: str(latency), PREFILL: str(rate)})
    metrics = {PREFILL: Interval(rate, rate * 0.99, rate * 1.01)}
    return samples.result(
        latency, metrics=metrics, recipe=recipe, fingerprint=recipe.fingerprint, **fields
    )


def rerun_pairs(folder):
    for device, groups in folder.request.plan.groups.items():
        for a, b in (group.cases for group in groups):
            for case in (a, b):
                folder.emit(CaseFinished(measured(case=case.key, device=device), device=device))
            for metric in b.metrics:
                change = float(b.recipe.env[metric]) / float(a.recipe.env[metric])
                ratio = Ratio(change, change * 0.99, change * 1.01)
                found = Comparison(
                    device=device,
                    verdict=verdict_on(ratio, 0.02, METRICS[metric].better),
                    ratio=ratio,
                    case=b.key,
                    baseline=a.key,
                    metric=metric,
                )
                folder.emit(Compared(found, device=device))


def finding(*results):
    async def sweeper(folder):
        if folder.request.plan:
            rerun_pairs(folder)
            return
        for result in results:
            folder.emit(CaseFinished(result, device=result.device))

    return FrontEnd(HISTORY, sweeper=sweeper)


async def night(commit, result):
    asked = request("nightly", commit=commit)
    return await nightly(asked, Path(commit), finding(result), NightOptions(trace=False))


async def test_a_night_takes_fewer_tokens_a_second_for_worse_and_more_for_better(own_cache):
    found = []
    for number, rate in enumerate([100, 100, 80, 80, 100, 125]):
        ended = await night(f"c{number}", measured(rate=rate))
        lines = ended.verdict.suspects + ended.verdict.improvements
        assert {line.metric for line in lines} <= {PREFILL}
        outcomes = [(line.outcome, round(line.against_history, 2)) for line in lines]
        found.append((ended.outcome.status, outcomes))
    assert found[1:] == [
        (0, []),
        (3, [("confirmed", 1.25)]),
        (0, [("known", 1.25)]),
        (0, [("fixed", 0.8)]),
        (0, [("improved", 0.8)]),
    ]


def replayed(*arguments):
    parser = Parser()
    replay.add_arguments(parser)
    return replay.request_for(parser.parse_args(["earlier", "m", *arguments]))


async def test_replay_chooses_devices_as_other_commands_do():
    twin = Device(name="twin", transport="adb", serial="2", pool="pixels", tags=("night",))
    results = [measured(), measured(device="twin", pool="pixels")]
    await run(request(devices=(PHONE, twin)), Path("earlier"), finding(*results))
    for flag in ("--tag=night", "--device=pixels", "--device=2", "--device=tw*"):
        assert [device.name for device in replayed(flag).devices] == ["twin"]
    assert len(replayed().devices) == 2
    with pytest.raises(UsageError, match="on those devices"):
        replayed("--tag=day")


async def test_a_replay_of_a_search_is_no_search():
    searched = replace(request("tune"), tune=TuneOptions(space=load_space([])))
    await run(searched, Path("earlier"), finding(measured()))
    assert finisher_of(replayed()) is None


async def command(*arguments):
    return await anyio.to_thread.run_sync(main, arguments)


async def history(*arguments):
    return await command("history", *arguments)


@pytest.mark.parametrize("narrowing", ["--device=other", "--metric=prefill", "other"])
async def test_an_alert_is_accepted_whole_or_not_at_all(narrowing, capsys):
    await night("good", measured())
    await night("bad", measured(latency=150))
    assert await history("accept", "alert:1", narrowing) == 2
    assert "alert:ID accepts a whole alert" in capsys.readouterr().err
    await history("alerts")
    assert "announced" in capsys.readouterr().out


@pytest.mark.parametrize("action", ["alerts", "changes", "show", "accept"])
async def test_the_history_names_a_pattern_that_matches_nothing(action, capsys):
    await run(request(), Path("earlier"), finding(measured()))
    assert await history(action, "m", "typo", "--device=phone", "--device=fone") == 0
    assert capsys.readouterr().err.splitlines() == [
        "warning: no case in the history matches 'typo'",
        "warning: no device in the history matches 'fone'",
    ]


async def test_compare_and_bisect_refuse_a_pattern_that_matches_nothing(capsys):
    for name in ("a", "b"):
        await run(request(), Path(name), finding(measured()))
    for name in ("compare", "bisect"):
        for good, bad in [("--only=m", "--only=typo"), ("--device=phone", "--device=fone")]:
            assert await command(name, "a", "b", good, bad) == 2
            assert f"{bad.replace('=', ' ')} matches nothing" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("bisect a b --tag=night", "--only and --device"),
        ("bisect a b --shard=1/2", "--only and --device"),
        ("run --rerun-failed a --shard=1/2", "--shard"),
    ],
)
async def test_a_choice_that_stored_cases_would_not_follow_is_refused(arguments, complaint, capsys):
    for name in ("a", "b"):
        await run(request(), Path(name), finding(measured(status="failed")))
    assert await command(*arguments.split(), "--dry-run") == 2
    assert complaint in capsys.readouterr().err


async def test_tail_names_the_command_that_finishes_a_run(capsys):
    unfinished = replace(request("bisect"), bisect=BisectOptions(names=()))
    with RunFolder.create(Path("a"), unfinished) as folder:
        folder.emit(RunStarted(folder.request.id, ()))
    assert await command("tail", "a") == 1
    assert "ireebench bisect --resume a" in capsys.readouterr().err


async def test_a_result_with_no_earlier_build_can_only_be_rerun_or_traced():
    outcome = await run(request(), Path("a"), finding(measured()))
    with open_history(HISTORY, print) as stored:
        number = stored.run_number(outcome.folder.request.id)
        target = Target("phone", None, measured().case, LATENCY, number, good_run=None)
        obstacles = obstacles_by_action(stored, [target])
    assert {action for action, why in obstacles.items() if not why} == {"rerun", "trace"}
    assert "no earlier build" in obstacles["bisect"]


async def test_a_bad_night_does_not_become_the_baseline_of_a_rate(own_cache):
    for number, rate in enumerate([100, 99]):
        await night(f"c{number}", measured(rate=rate))
    (line,) = (await night("c2", measured(rate=80))).verdict.suspects
    assert line.against_history == pytest.approx(100 / 80)


async def test_a_rerun_may_be_done_by_a_twin_that_the_night_did_not_have(own_cache):
    async def by_a_twin(folder):
        ((a, b),) = (group.cases for group in folder.request.plan.groups["phone"])
        for case in (a, b):
            folder.emit(CaseFinished(measured(case=case.key, device="twin", pool="p")))
        ratio = Ratio(1.5, 1.4, 1.6)
        slower = Comparison(
            device="twin", verdict="slower", ratio=ratio, case=b.key, baseline=a.key
        )
        folder.emit(Compared(slower))

    pair = Pair(measured(150, pool="p"), measured().recipe, (LATENCY,))
    with RunFolder.create(Path("night"), request(devices=(replace(PHONE, pool="p"),))) as folder:
        (answers,) = await Reruns(folder, by_a_twin).compare([pair])
    assert answers[LATENCY].verdict == "slower"


async def test_a_mistyped_history_is_said_to_be_new(capsys):
    assert await history("alerts", "--history=typo.db") == 0
    assert "did not exist" in capsys.readouterr().err
