"""What every runtime must do."""

from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.artifacts.formats.table import FORMATS
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Recipe
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError
from ireebench_async.core.generation import Prefill
from ireebench_async.core.key import CaseKey
from ireebench_async.core.settings import Settings
from ireebench_async.device.probe import probe
from ireebench_async.runtime.base import Order
from ireebench_async.runtime.table import HARNESSES, RUNTIMES
from ireebench_async.suite.plan import plan
from ireebench_async.suite.suite import load_suite
from ireebench_async.support.process import Completed
from ireebench_async.transport.connections import Connections
from tests import samples
from tests.artifacts.test_formats import SAMPLES

each_runtime = pytest.mark.parametrize("runtime", RUNTIMES.values(), ids=RUNTIMES)
each_harness = pytest.mark.parametrize("harness", HARNESSES.values(), ids=HARNESSES)
LOCAL = Device(name="local", transport="local")


def suite_for(runtime, source):
    return load_suite([str(source)], {"runtimes": [runtime.name]})


def sample_for(runtime):
    name = runtime.formats[0] if runtime.formats else "mlir"
    return SAMPLES[name].model().source


def cases_in(groups):
    return [case for group in groups for case in group.cases]


def test_the_names_that_recipes_store_are_all_still_there():
    assert {"iree", "wheel", "benchmark_model", "perf_test"} <= HARNESSES.keys()


@each_runtime
def test_it_names_formats_and_explainers_that_exist(runtime):
    assert set(runtime.formats or ()) <= FORMATS.keys()
    assert runtime.explainers.keys() <= {"dispatches", "trace", "timeline"}


@each_runtime
def test_it_takes_no_other_runtimes_harness_name(runtime):
    assert runtime.harnesses
    assert all(HARNESSES[name] is harness for name, harness in runtime.harnesses.items())


@each_runtime
@pytest.mark.parametrize("profile", [None, samples.profile()], ids=["unreached", "phone"])
def test_it_has_a_case_for_every_format_and_skips_those_that_it_cannot_run(runtime, profile):
    for model_format in FORMATS.values():
        source = Path(SAMPLES[model_format.name].file_name)
        source.touch()
        (case,) = cases_in(plan(suite_for(runtime, source), {}, LOCAL, profile))
        assert CaseKey.parse(case.key).runtime == runtime.name
        offered = {model_format.name, *model_format.converts_to}
        can_run = runtime.formats is None or bool(offered.intersection(runtime.formats))
        assert (case.skip is None) == can_run


@each_harness
@given(status=st.sampled_from([0, 1]), stdout=st.binary(), stderr=st.binary())
def test_garbage_is_an_error_and_never_a_timing(harness, status, stdout, stderr):
    with pytest.raises(CaseError):
        harness.read(Completed(status, stdout, stderr))


@each_harness
def test_the_users_own_flags_come_last(harness):
    recipe = samples.recipe(args=("--mine",), prefill=Prefill((), 1))
    words = " ".join(harness.command(recipe, Settings())).removeprefix("sh -c ").split()
    assert (words[0], words[-1]) == ("tool", "--mine")


@pytest.mark.slow
@each_runtime
async def test_a_case_gives_the_same_recipe_twice_and_its_files_are_cached(runtime, needs):
    if runtime.name == "llama.cpp":
        needs("llama-bench")
    async with Connections(()) as connections:
        profile = await probe(connections.transport(LOCAL))
    (case,) = cases_in(plan(suite_for(runtime, sample_for(runtime)), {}, LOCAL, profile))
    workshop = Workshop()
    recipe = (await runtime.prepare(Order(workshop, case, LOCAL, profile))).recipe
    again = (await runtime.prepare(Order(Workshop(), case, LOCAL, profile))).recipe
    stored = msgspec.json.decode(msgspec.json.encode(recipe), type=Recipe)
    assert recipe.fingerprint == again.fingerprint == stored.fingerprint
    assert recipe.harness in runtime.harnesses
    assert recipe.cpus == case.cpus
    assert all(workshop.cache.blob(digest).exists() for digest in recipe.digests)
