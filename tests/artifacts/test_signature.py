from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.artifacts.signature import (
    UNKNOWN,
    Function,
    Slot,
    parse_functions,
    read_module,
)

METADATA = """
Imported Functions:
  [  0] hal.buffer.assert(!vm.ref<?>, i32) -> ()

Exported Functions:
  [  0] main(!vm.ref<?>) -> (!vm.ref<?>)
        iree.abi.declaration: sync func @main(%input0: tensor<4xf32>) -> (%output0: tensor<?xi8>)
  [  1] torch_jit$async(!vm.ref<?>, !vm.ref<?>, !vm.ref<?>) -> (!vm.ref<?>)
  [  2] torch_jit(!vm.ref<?>, i32) -> ()
  [  3] __init() -> ()
"""


def declared_inputs(text):
    declaration = f"        iree.abi.declaration: sync func @f({text}) -> ()"
    return parse_functions(f"Exported Functions:\n  [  0] f() -> ()\n{declaration}")["f"].inputs


def test_only_the_models_own_exports_are_functions():
    assert list(parse_functions(METADATA)) == ["main", "torch_jit"]


def test_a_declaration_gives_types_and_shapes():
    assert parse_functions(METADATA)["main"] == Function(
        (Slot("f32", (4,)),), (Slot("i8", ("?",)),)
    )


def test_without_a_declaration_tensors_are_only_counted():
    assert parse_functions(METADATA)["torch_jit"] == Function((UNKNOWN, Slot("i32")), ())


@pytest.mark.parametrize(
    ("text", "slot"),
    [
        ("tensor<f32>", Slot("f32", ())),
        ("f32", Slot("f32", None)),
        ("index", Slot("index", None)),
        ("tensor<2xcomplex<f32>>", Slot("complex<f32>", (2,))),
        ("tensor<3xindex>", Slot("index", (3,))),
        ('tensor<1xi64> {a = 1, iree.abi.name = "ids"}', Slot("i64", (1,), "ids")),
        ('tensor<1xi32> {tf_saved_model.index_path = ["mask"]}', Slot("i32", (1,), "mask")),
        ("!hal.buffer_view", UNKNOWN),
    ],
)
def test_a_slot_is_read_from_its_type_and_attributes(text, slot):
    assert declared_inputs(f"%input0: {text}") == (slot,)


DIMS = st.lists(st.integers(0, 10**6) | st.just("?"), max_size=5).map(tuple)
TENSORS = st.builds(Slot, st.sampled_from(["f32", "bf16", "i1", "ui8", "index"]), DIMS)


@given(st.lists(TENSORS, max_size=4))
def test_declared_tensors_are_read_back(slots):
    arguments = []
    for position, slot in enumerate(slots):
        dims = "".join(f"{dim}x" for dim in slot.shape)
        arguments.append(f"%input{position}: tensor<{dims}{slot.dtype}>")
    assert declared_inputs(", ".join(arguments)) == tuple(slots)


def test_a_modules_targets_are_found_in_its_bytecode():
    Path("module").write_bytes(
        b'\0embedded-elf-x86_64\0{cpu_features = "+avx2,-xop,+sse4.1"}\0cuda-nvptx-fb\0'
        b'{arch = "sm_80"}\0embedded-elf-x86_64\0{cpu_features = ""}'
    )
    info = read_module(Path("module"), METADATA)
    assert info.functions == parse_functions(METADATA)
    assert info.formats == ("cuda-nvptx-fb", "embedded-elf-x86_64")
    assert info.feature_sets == ((), ("avx2", "sse4.1"))
    assert info.gpu_architectures == ("sm_80",)


def test_what_lies_past_the_bytecode_is_searched_only_if_its_end_is_not_known():
    Path("module").write_bytes(b"vmvx-bytecode-fb" + bytes(8000) + b"metal-msl-fb")
    assert read_module(Path("module"), "FlatBuffer: 16 bytes").formats == ("vmvx-bytecode-fb",)
    assert read_module(Path("module"), "").formats == ("metal-msl-fb", "vmvx-bytecode-fb")
