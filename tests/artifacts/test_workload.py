import hashlib
from pathlib import Path

import numpy as np
import pytest

from ireebench_async.artifacts.formats.base import Source
from ireebench_async.artifacts.inputs.feeding import choose_function
from ireebench_async.artifacts.inputs.specs import file_in, split_parameter
from ireebench_async.artifacts.signature import UNKNOWN, Function, ModuleInfo, Slot
from ireebench_async.artifacts.workload import prepare_workload, signature_of, static_slots
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model
from ireebench_async.core.errors import CaseError


def model(**fields):
    return Model(name="m", source="m.mlir", **fields)


def source(signature=None):
    return Source(Path("m.mlir"), "digest", signature)


def module_with(names):
    return ModuleInfo(dict.fromkeys(names, Function((), ())))


def main_taking(*inputs):
    return ModuleInfo({"main": Function(inputs, ())})


async def workload_of(model, module, **options):
    return await prepare_workload(Workshop(), model, source(), module, **options)


@pytest.mark.parametrize(
    ("spec", "parts"),
    [
        ("@a.npy", ("@", "a.npy")),
        ("2xf32=@me@home/a.bin", ("2xf32=@", "me@home/a.bin")),
        ("2xf32=1 2", ("2xf32=1 2", "")),
        ("me@home", ("me@home", "")),
    ],
)
def test_a_specs_file_follows_its_first_at_sign(spec, parts):
    assert file_in(spec) == parts


@pytest.mark.parametrize(
    ("spec", "parts"),
    [
        ("model=w.irpa", ("model=", "w.irpa")),
        ("w.irpa", ("", "w.irpa")),
        ("https://host/w.irpa?v=1", ("", "https://host/w.irpa?v=1")),
    ],
)
def test_a_parameter_files_scope_is_optional(spec, parts):
    assert split_parameter(spec) == parts


@pytest.mark.parametrize(
    ("fields", "names", "chosen"),
    [
        ({}, ["only"], "only"),
        ({}, ["predict", "other", "forward"], "forward"),
        ({"function": "other"}, ["main", "other"], "other"),
        ({"function": "main$async"}, ["main"], "main$async"),
        ({"function": "unreadable"}, [], "unreadable"),
        ({"function": "main", "run_flags": ("--function=a", "--function=b")}, ["main"], "b"),
    ],
)
def test_the_function_is_the_users_or_the_only_or_a_usual_one(fields, names, chosen):
    assert choose_function(model(**fields), module_with(names)) == chosen


@pytest.mark.parametrize(
    ("function", "names", "complaint"),
    [
        ("mian", ["main"], "no function 'mian'. Did you mean 'main'"),
        (None, ["a", "b"], r"several functions \(a, b\)"),
        (None, [], "no function could be read"),
    ],
)
def test_a_function_is_never_guessed(function, names, complaint):
    with pytest.raises(CaseError, match=complaint):
        choose_function(model(function=function), module_with(names))


def test_the_module_gives_types_and_the_source_names_shapes_and_gaps():
    described = Function((Slot("f32", ("n",), "x"), Slot("i64", (2,), "ids")), (Slot("f32", ()),))
    module = main_taking(Slot("f16", ("?",)), UNKNOWN)
    signature = signature_of("main", module, source(described))
    assert signature.inputs == (Slot("f16", ("n",), "x"), Slot("i64", (2,), "ids"))
    assert signature.outputs == described.outputs


def test_either_signature_serves_alone():
    signature = Function((Slot("f32", (4,)),), ())
    assert signature_of("main", ModuleInfo({"main": signature}), source()) == signature
    assert signature_of("main", ModuleInfo({}), source(signature)) == signature
    assert signature_of("main", ModuleInfo({}), source()) is None


def test_a_dynamic_dimension_is_the_users_size_or_1_for_the_batch_or_32():
    slots = (Slot("i64", ("batch", "length", "?", 3), "ids"), Slot("i32"))
    assert static_slots(slots, {"length": 8}) == (Slot("i64", (1, 8, 32, 3), "ids"), Slot("i32"))


def test_sizes_are_ignored_by_a_model_that_has_no_dynamic_dimension():
    assert static_slots((Slot("f32", (4,)),), {"batch": 8}) == (Slot("f32", (4,)),)


@pytest.mark.parametrize(
    ("slot", "dims", "complaint"),
    [
        (UNKNOWN, {}, "does not declare its inputs"),
        (Slot("f32", ("n", 1000)), {"n": 10**6}, "1,000,000,000 values is too large"),
    ],
)
def test_an_input_that_cannot_be_made_is_refused(slot, dims, complaint):
    with pytest.raises(CaseError, match=complaint):
        static_slots((slot,), dims)


async def test_the_users_inputs_go_as_they_are_with_their_files_in_a_bundle():
    Path("x").write_bytes(b"x")
    workload = await workload_of(model(inputs=("2xf32=1", "@x", "1xi8=@x")), main_taking())
    files = workload.bundles["inputs"]
    digest = hashlib.sha256(b"x").hexdigest()
    assert files.files == {"1.npy": digest, "2.bin": digest}
    assert workload.args == (
        "--function=main",
        "--input=2xf32=1",
        f"--input=@{files.path('1.npy')}",
        f"--input=1xi8=@{files.path('2.bin')}",
    )


@pytest.mark.slow
async def test_seeded_arrays_go_in_files_and_scalars_as_text():
    module = main_taking(Slot("f32"), Slot("f32", ("?", 3)), Slot("i32"))
    workload = await workload_of(model(), module)
    array = f"--input=1x3xf32=@{workload.bundles['inputs'].path('1.bin')}"
    assert workload.args == ("--function=main", "--input=1.0", array, "--input=1")


@pytest.mark.slow
async def test_a_demoted_module_gets_the_users_inputs_in_its_own_type():
    module = main_taking(Slot("f16", (2,)))
    workload = await workload_of(model(inputs=("2xf32=1 2",)), module, demoted=True)
    halves = hashlib.sha256(np.array([1, 2], np.float16).tobytes()).hexdigest()
    assert workload.bundles["inputs"].files == {"0.bin": halves}
    with pytest.raises(CaseError, match="takes 1 inputs, and 2 are given"):
        await workload_of(model(inputs=("1", "2")), module, demoted=True)


async def test_parameters_keep_their_scope_and_ending():
    Path("w.irpa").write_bytes(b"weights")
    workload = await workload_of(model(parameters=("model=w.irpa",)), main_taking())
    path = workload.bundles["parameters0"].path("parameters.irpa")
    assert workload.args == ("--function=main", f"--parameters=model={path}")


async def test_a_function_in_the_users_flags_is_not_named_twice():
    workload = await workload_of(model(run_flags=("--function=main",)), main_taking())
    assert workload.args == ()
