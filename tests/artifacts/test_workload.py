import hashlib
from pathlib import Path

import numpy as np
import pytest

from ireebench_async.artifacts.inputs.feeding import choose_function
from ireebench_async.artifacts.inputs.specs import file_in, split_parameter
from ireebench_async.artifacts.signature import UNKNOWN, Function, ModuleInfo, Slot
from ireebench_async.artifacts.workload import prepare_workload, signature_of
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model
from ireebench_async.core.errors import CaseError


def model(**fields):
    return Model(name="m", source="m.mlir", **fields)


def main_taking(*inputs):
    return ModuleInfo({"main": Function(inputs, ())})


async def workload_of(model, module, **options):
    """For a model that only its module describes."""
    Path("m.mlir").write_text("unreadable")
    return await prepare_workload(Workshop(), model, module, None, **options)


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
    assert choose_function(model(**fields), names) == chosen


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
        choose_function(model(function=function), names)


def test_the_module_gives_types_and_the_source_names_shapes_and_gaps():
    described = Function((Slot("f32", ("n",), "x"), Slot("i64", (2,), "ids")), (Slot("f32", ()),))
    module = main_taking(Slot("f16", ("?",)), UNKNOWN)
    signature = signature_of(module.functions["main"], described)
    assert signature.inputs == (Slot("f16", ("n",), "x"), Slot("i64", (2,), "ids"))
    assert signature.outputs == described.outputs


def test_either_signature_serves_alone():
    signature = Function((Slot("f32", (4,)),), ())
    assert signature_of(signature, None) == signature
    assert signature_of(None, signature) == signature
    assert signature_of(None, None) is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("slot", "complaint"),
    [
        (UNKNOWN, "does not declare its inputs"),
        (Slot("f32", (10**6, 1000)), "1,000,000,000 values, which is too large"),
    ],
)
async def test_an_input_that_cannot_be_made_is_refused(slot, complaint):
    with pytest.raises(CaseError, match=complaint):
        await workload_of(model(), main_taking(slot))


@pytest.mark.slow
@pytest.mark.parametrize(
    "slots", [[UNKNOWN] * 3, [Slot("f32", (2,)), Slot("f64", (1,)), Slot("i8", (1,))]]
)
async def test_the_users_inputs_go_as_they_are_with_their_files_in_a_bundle(slots):
    np.save("x.npy", np.zeros(1))
    Path("x").write_bytes(b"x")
    inputs = ("2xf32=1", f"@{Path.cwd()}/x.npy", f"1xui8=@{Path.cwd()}/x")
    workload = await workload_of(model(inputs=inputs), main_taking(*slots))
    files = workload.bundles["inputs"]
    assert files.files == {
        "1.npy": hashlib.sha256(Path("x.npy").read_bytes()).hexdigest(),
        "2.bin": hashlib.sha256(b"x").hexdigest(),
    }
    assert workload.args == (
        "--function=main",
        "--input=2xf32=1",
        f"--input=@{files.path('1.npy')}",
        f"--input=1xui8=@{files.path('2.bin')}",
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
    with pytest.raises(CaseError, match="takes 1 input, and 2 are given"):
        await workload_of(model(inputs=("1", "2")), module, demoted=True)


async def test_parameters_keep_their_scope_and_ending():
    Path("w.irpa").write_bytes(b"weights")
    workload = await workload_of(model(parameters=("model=w.irpa",)), main_taking())
    path = workload.bundles["parameters0"].path("parameters.irpa")
    assert workload.args == ("--function=main", f"--parameters=model={path}")


async def test_a_function_in_the_users_flags_is_not_named_twice():
    workload = await workload_of(model(run_flags=("--function=main",)), main_taking())
    assert workload.args == ()
