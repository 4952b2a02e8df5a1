from pathlib import Path

import pytest

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import GpuNeed
from ireebench_async.core.device import Device
from ireebench_async.core.hardware import Gpu
from ireebench_async.suite.plan import gpu_need, plan
from ireebench_async.suite.plans import PairPlan, SuitePlan
from ireebench_async.suite.suite import load_suite
from tests import samples

PHONE = Device(name="phone", transport="adb", tags=("lab",))
CARD = Gpu(name="H100", vendor="nvidia", backend="cuda", target="sm_90")
HOST = samples.profile(platform="linux", gpus=(CARD, CARD))


def suite(*sources, **overrides):
    for source in sources:
        Path(source).touch()
    return load_suite(sources, overrides)


def skips(chosen, profile=None):
    """By key; None for a case that is to run."""
    groups = plan(chosen, {}, PHONE, profile or samples.profile())
    return {case.key: case.skip for group in groups for case in group.cases}


async def keys(chosen_plan):
    planner = await chosen_plan.planner(Workshop())
    return [[case.key for case in group.cases] for group in planner.plan(PHONE, samples.profile())]


def test_by_default_a_model_gets_the_big_cores_and_each_gpu():
    assert list(skips(suite("m.mlir"), HOST)) == [
        "m/iree/default/local-task/big",
        "m/iree/default/cuda/gpu0",
        "m/iree/default/cuda/gpu1",
    ]


def test_a_gpu_that_was_named_and_is_missing_is_a_skip_that_says_what_there_is():
    assert skips(suite("m.mlir", drivers=["hip"]), HOST) == {
        "m/iree/default/hip/gpu0": "no GPU for hip was found. It has: H100; H100"
    }


def test_a_model_can_be_kept_to_some_of_the_gpus():
    assert skips(suite("m.mlir", drivers=["gpu"], gpus=[1]), HOST) == {
        "m/iree/default/cuda/gpu1": None
    }
    (why,) = skips(suite("m.mlir", drivers=["cuda"], gpus=[2]), HOST).values()
    assert why.startswith("no GPU for cuda was found at gpu2")


def test_peers_of_a_serial_driver_get_one_thread():
    chosen = suite("m.onnx", drivers=["local-sync"], runtimes=["iree", "onnxruntime"])
    (group,) = plan(chosen, {}, PHONE, samples.profile())
    assert [case.threads for case in group.cases] == [1, 1]


def case_listed_twice(*variants):
    Path("m.mlir").touch()
    tables = (f'[[models]]\nsource = "m.mlir"\ncustom_variants.mine = {it}\n' for it in variants)
    Path("s.toml").write_text('variants = ["mine"]\n' + "".join(tables))
    (group,) = plan(load_suite(["s.toml"]), {}, PHONE, samples.profile())
    (case,) = group.cases
    return case


@pytest.mark.parametrize("key", ["flags", "run_flags"])
def test_one_key_cannot_stand_for_two_sets_of_flags(key):
    first = f'{{ {key} = ["--a"] }}'
    assert case_listed_twice(first, first).error is None
    case = case_listed_twice(first, f'{{ {key} = ["--b"] }}')
    assert "with different flags for the variant mine" in case.error


def test_of_two_meanings_for_a_variant_the_one_that_fits_is_run():
    meanings = ['{ flags = ["--gpu"], targets = ["cuda"] }', '{ flags = ["--cpu"] }']
    for case in (case_listed_twice(*meanings), case_listed_twice(*reversed(meanings))):
        assert (case.variant.flags, case.skip, case.error) == (("--cpu",), None, None)


def test_a_variant_that_does_not_fit_is_a_skip_only_if_it_was_named():
    named = skips(suite("m.mlir", drivers=["cuda"], variants=["mmt4d"]), HOST)
    assert all("the variant mmt4d is for" in skip for skip in named.values())
    assert not any(skips(suite("m.mlir", drivers=["cuda"], variants=["all"]), HOST).values())


@pytest.mark.parametrize(
    ("overrides", "count"),
    [({"devices": ["ph*"]}, 1), ({"devices": ["host"]}, 0), ({"tags": ["lab", "x"]}, 1)],
)
def test_a_model_goes_to_the_devices_that_it_names(overrides, count):
    assert len(skips(suite("m.mlir", **overrides))) == count


@pytest.mark.parametrize(
    ("overrides", "need"),
    [
        ({}, GpuNeed.OPTIONAL),
        ({"drivers": ["local-sync"]}, GpuNeed.NONE),
        ({"drivers": ["auto", "vulkan"]}, GpuNeed.NAMED),
        ({"runtimes": ["onnxruntime"]}, GpuNeed.NONE),
    ],
)
def test_gpus_are_looked_for_only_as_hard_as_the_suite_needs(overrides, need):
    assert gpu_need(suite("m.onnx", **overrides), {}) == need


async def test_shards_share_out_every_group_once():
    whole = suite(*(f"m{number}.mlir" for number in range(5)))
    shards = [await keys(SuitePlan(whole, (number, 2))) for number in (1, 2)]
    assert sorted(shards[0] + shards[1]) == await keys(SuitePlan(whole))


async def test_two_models_pair_up_whatever_their_names():
    assert await keys(PairPlan(suite("old.mlir"), suite("new.mlir"))) == [
        ["old/iree/default/local-task/big@A", "new/iree/default/local-task/big@B"]
    ]
