"""A setting is applied or refused, and so is a size."""

import json
from pathlib import Path

import pytest

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.cli.main import main
from ireebench_async.core.device import Device
from ireebench_async.core.errors import UsageError
from ireebench_async.suite.plans import PairPlan
from ireebench_async.suite.suite import load_suite
from tests import samples
from tests.helpers import SIMULATED, STAND_IN, modules


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("m.mlir --dim n=1 --dim n=2", "--dim n is given as 1 and as 2"),
        ("m.mlir --clock sustainable", "needs --pin-cpu-freq"),
        ("m.vmfb --compile-flag=--x", "not compiled again"),
        ("ab m.vmfb m.vmfb --b-flag=--x", "not compiled again"),
        ("m.onnx --runtime onnxruntime --run-flag=--x", "it is for --runtime iree"),
        ("nightly m.mlir --webhook hooks.example/x", "must start with http"),
        (f"m.mlir --threads {'9' * 30}", "too large"),
        (f"m.mlir --dim n={'9' * 30}", "too large"),
        (f"m.mlir --shard 1/{'9' * 30}", "is not I/N"),
    ],
)
def test_refused(capsys, arguments, complaint):
    for name in ("m.mlir", "m.vmfb", "m.onnx"):
        Path(name).touch()
    assert main(arguments.split()) == 2
    assert complaint in capsys.readouterr().err


def test_flags_beside_resume_are_refused_unless_they_change_nothing(lab, cli):
    lab.add_host(tools=STAND_IN)
    lab.add_host(tools=STAND_IN)
    run = cli.sweep(*modules(), *SIMULATED, "--timeout=30")
    resume = ["run", "--resume", run.folder]
    cli(*resume, *SIMULATED, *cli.devices, "--all-devices", "--out", run.folder)
    for flag in ("--launches=5", "--timeout=600", "--pin-cpu-freq", "--device=host1", "--out=x"):
        assert flag.partition("=")[0] in cli(*resume, flag, status=2).stderr


def test_flags_beside_rerun_failed_are_applied(lab, cli):
    lab.add_host(tools=STAND_IN)
    first = cli.sweep(*modules(hold_ms=1000), *SIMULATED, "--timeout=0.2", status=1)
    again = cli.sweep("--rerun-failed", first.folder, "--timeout=60", "--launches=2")
    assert len(again.result["launches"]) == 2


async def test_ab_pairs_every_variant_of_every_model():
    for name in "mn":
        Path(f"{name}.mlir").touch()
    second = '{source = "n.mlir", variants = ["default", "mmt4d", "fp16"]}'
    Path("s.toml").write_text(f'drivers = ["local-task"]\nmodels = ["m.mlir", {second}]')
    suite = load_suite(["s.toml"])
    planner = await PairPlan(suite, suite).planner(Workshop())
    groups = planner.plan(Device(name="phone", transport="adb"), samples.profile())
    pairs = [[(case.model.name, case.variant.name) for case in group.cases] for group in groups]
    variants = [("m", "default"), ("n", "default"), ("n", "fp16"), ("n", "mmt4d")]
    assert sorted(pairs) == [[each, each] for each in variants]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (
            f"threads = {list(range(1, 2001))}\ncores = {json.dumps([str(n) for n in range(1000)])}"
            f"\nmodels = {json.dumps(['unread.mlir'] * 2000)}",
            "the limit is 1,000,000",
        ),
        (f"{'a.' * 20_000}a = 1", "dotted parts"),
        (f"x = {{{'a . ' * 20_000}a = 1}}", "dotted parts"),
        (f"threads = [{'9' * 30}]\nmodels = ['m.mlir']", "too large"),
        (f"models = [{{source = 'm.mlir', memory_mb = {'9' * 30}}}]", "too large"),
        (f"threads = {'9' * 5000}", "not valid TOML"),
    ],
    ids=["cases", "key", "inline key", "threads", "memory", "digits"],
)
def test_a_suite_past_a_limit_is_refused_before_it_is_read(text, complaint):
    Path("m.mlir").touch()
    Path("s.toml").write_text(text)
    with pytest.raises(UsageError, match=complaint):
        load_suite(["s.toml"])


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        ("ab a.mlir b.mlir --margin p99=25", "--margin for the p99"),
        ("bisect a.mlir b.mlir --metric p99 --margin latency=5", "--margin for the latency"),
        ("bisect a.mlir b.mlir --jsonl", "--jsonl does nothing here"),
        ("bisect a.mlir b.mlir --capture-tarball t.tgz", "--capture-tarball does nothing here"),
        ("compare a b --cooldown 0", "--cooldown does nothing here"),
        ("peak --probe no-such-program --driver cuda", "--driver does nothing here"),
    ],
)
def test_a_flag_that_does_nothing_gets_a_warning(capsys, arguments, warning):
    for name in ("a.mlir", "b.mlir"):
        Path(name).touch()
    assert main([*arguments.split(), "--device=none"]) == 2  # so that nothing is measured
    assert f"warning: {warning}" in capsys.readouterr().err
