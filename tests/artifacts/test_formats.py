"""The contract that every model format keeps. A new format adds its line to `SAMPLES`."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
import pytest

from ireebench_async.artifacts.cache import Cache
from ireebench_async.artifacts.compiler import build_module
from ireebench_async.artifacts.fitting import early_feed
from ireebench_async.artifacts.formats.base import Format
from ireebench_async.artifacts.formats.table import (
    ENDINGS,
    FORMATS,
    format_of,
    is_model,
    open_source,
)
from ireebench_async.artifacts.modules import inspect_module
from ireebench_async.artifacts.reference import find_reference
from ireebench_async.artifacts.targets import TARGETS
from ireebench_async.artifacts.toolchain import RUN_TOOL, compiler_folder, runtime_folder
from ireebench_async.artifacts.workload import prepare_workload
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, Unsupported
from ireebench_async.core.settings import Settings
from ireebench_async.lab.files import localized, upload_files
from ireebench_async.lab.job import QueuedJob
from ireebench_async.lab.store import SharedStore
from ireebench_async.record.request import Request
from ireebench_async.suite.entries import Entry
from ireebench_async.suite.suite import Suite
from tests.helpers import web_server
from tests.torch_models import write_multiplying_program, write_multiplying_transformer

FLAGS = TARGETS["vmvx"].flags
INPUT = "4xf32=1 2 3 4"


def mlir_text(factor):
    return f"""
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
      %factor = arith.constant dense<{factor}.0> : tensor<4xf32>
      %y = arith.mulf %x, %factor : tensor<4xf32>
      return %y : tensor<4xf32>
    }}"""


def write_mlir(path, factor):
    path.write_text(mlir_text(factor))


def write_vmfb(path, factor):
    command = [compiler_folder() / "iree-compile", "-", *FLAGS, "-o", path]
    subprocess.run(command, input=mlir_text(factor), text=True, check=True)


def write_onnx(path, factor):
    """The factor is in a file of weights, so the main file is the same for every factor."""
    import onnx.parser

    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        main (float[4] x) => (float[4] y) { y = Mul(x, factor) }""")
    weights = onnx.numpy_helper.from_array(np.full(4, factor, np.float32), "factor")
    model.graph.initializer.append(weights)
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)


def write_gguf(path, factor):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tensor("token_embd.weight", np.full((2, 2), factor, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_tflite(path, factor):
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
    from ai_edge_litert.tools.flatbuffer_utils import write_model

    multiply = schema.BuiltinOperator.MUL
    operator = schema.OperatorT(
        inputs=[0, 1],
        outputs=[2],
        builtinOptionsType=schema.BuiltinOptions.MulOptions,
        builtinOptions=schema.MulOptionsT(),
    )
    tensors = [
        schema.TensorT(name="x", shape=[4]),
        schema.TensorT(name="factor", shape=[4], buffer=1),
        schema.TensorT(name="y", shape=[4]),
    ]
    graph = schema.SubGraphT(
        name="main", tensors=tensors, inputs=[0], outputs=[2], operators=[operator]
    )
    weights = np.full(4, factor, np.float32).view(np.uint8)
    model = schema.ModelT(
        version=3,
        subgraphs=[graph],
        operatorCodes=[schema.OperatorCodeT(builtinCode=multiply, deprecatedBuiltinCode=multiply)],
        buffers=[schema.BufferT(), schema.BufferT(data=weights)],
    )
    write_model(model, str(path))


@dataclass(frozen=True)
class Sample:
    """A model that gives 1 2 3 4 times a factor."""

    file_name: str
    write: Callable[[Path, int], None]
    when_damaged: tuple[Cause, str]
    reference: str | None = None  # the name of its own runtime
    other_files: tuple[str, ...] = ()
    inputs: tuple[str, ...] = (INPUT,)
    output_shape: tuple[int, ...] = (4,)

    def model(self, factor=2, folder="sample"):
        path = Path(folder, self.file_name).absolute()
        path.parent.mkdir()
        self.write(path, factor)
        return Model(name="m", source=str(path), inputs=self.inputs)


SAMPLES = {
    "gguf": Sample("m.gguf", write_gguf, (Cause.IMPORT, "cut short")),
    "mlir": Sample("m.mlir", write_mlir, (Cause.COMPILE, "m.mlir:1:1: error")),
    "onnx": Sample(
        "m.onnx",
        write_onnx,
        (Cause.IMPORT, "m.onnx: Error parsing message"),
        reference="ONNX Runtime",
        other_files=("weights",),
    ),
    "tflite": Sample(
        "m.tflite", write_tflite, (Cause.IMPORT, "it is not a TFLite file"), reference="LiteRT"
    ),
    "vmfb": Sample("m.vmfb", write_vmfb, (Cause.IMPORT, "Is it a whole .vmfb?")),
    "pt2": Sample(
        "m.pt2",
        write_multiplying_program,
        (Cause.IMPORT, "it is not a whole .pt2 archive"),
        reference="PyTorch",
    ),
    "transformers": Sample(
        "config.json",
        write_multiplying_transformer,
        (Cause.IMPORT, "its config.json is not JSON"),
        reference="PyTorch",
        other_files=("model.safetensors",),
        inputs=("1x1xi64=3", "1x1xi64=1"),
        output_shape=(1, 1, 4),
    ),
}


# A GGUF never becomes a module. tests/runtime/test_llm.py has it.
@pytest.fixture(params=[name for name in FORMATS if name != "gguf"])
def model_format(request):
    return FORMATS[request.param]


@pytest.fixture
def sample(model_format):
    assert model_format.name in SAMPLES, f"add a sample of {model_format.name} to SAMPLES"
    return SAMPLES[model_format.name]


@pytest.fixture
def workshop():
    return Workshop()


async def build(workshop, model):
    """The module's file, and the function to call in it."""
    module = await build_module(workshop, model, FLAGS)
    info = await inspect_module(workshop, module.digest)
    workload = await prepare_workload(workshop, model, info, await early_feed(workshop, model))
    return workshop.cache.blob(module.digest), workload.function


def test_a_sample_is_claimed_by_its_own_format_and_no_other(model_format, sample):
    source = f"/models/{sample.file_name}"
    assert [known for known in FORMATS.values() if known.claims(source)] == [model_format]
    assert format_of(Model(name="m", source=source)) is model_format


@pytest.mark.slow
async def test_all_of_a_models_files_lie_in_one_folder(model_format, sample, workshop):
    source = await model_format.open(workshop, sample.model())
    folder = source.path.parent
    assert source.files == {name: folder / name for name in sample.other_files}
    assert {source.path, *source.files.values()} == set(folder.iterdir())
    assert model_format.is_one_file == (not source.files)


@pytest.mark.slow
async def test_the_digest_follows_the_content_and_not_the_place(model_format, sample, workshop):
    original = await model_format.open(workshop, sample.model(2, "original"))
    copy = await model_format.open(workshop, sample.model(2, "copy"))
    changed = await model_format.open(workshop, sample.model(3, "changed"))
    assert copy.digest == original.digest
    assert changed.digest != original.digest


@pytest.mark.slow
async def test_it_becomes_a_module_that_computes_the_right_value(sample, workshop):
    for factor, expected in {2: "2 4 6 8", 3: "3 6 9 12"}.items():
        module, function = await build(workshop, sample.model(factor, f"times{factor}"))
        flags = [f"--module={module}", f"--function={function}"]
        flags += [f"--input={spec}" for spec in sample.inputs]
        done = await workshop.run([runtime_folder() / RUN_TOOL, "--device=local-sync", *flags])
        assert f"4xf32={expected}" in done.text.replace("[", ""), done.problem


@pytest.mark.slow
async def test_its_reference_has_the_right_value_or_is_none(model_format, sample, workshop):
    model = sample.model()
    source = await model_format.open(workshop, model)
    feed = await early_feed(workshop, model)
    outputs = await model_format.reference(workshop, model, source, feed, None)
    if sample.reference is None:
        assert outputs is None
        return
    (output,) = outputs
    assert (output.dtype, output.shape) == ("f32", sample.output_shape)
    assert np.fromfile(workshop.cache.blob(output.digest), np.float32).tolist() == [2, 4, 6, 8]
    reference = await find_reference(workshop, model, None)
    assert (reference.origin, reference.outputs) == (sample.reference, outputs)


@pytest.mark.slow
async def test_a_damaged_file_is_a_case_error_that_names_the_cause(sample, workshop):
    model = sample.model()
    Path(model.source).write_text("this is no model at all")
    with pytest.raises(CaseError) as raised:
        await build(workshop, model)
    cause, words = sample.when_damaged
    assert raised.value.cause == cause
    assert words in str(raised.value)
    assert "Traceback" not in str(raised.value)


@pytest.mark.slow
async def test_it_reaches_a_worker_of_the_queue_whole(sample, workshop, tmp_path):
    model = sample.model()
    original = await open_source(workshop, model)
    store = SharedStore(str(tmp_path / "store"))
    request = Request(settings=Settings(), suite=Suite(entries=(Entry(model),)), devices=())
    job = QueuedJob(request=request, files=await upload_files(store, workshop, request))
    shutil.rmtree(original.path.parent)

    worker = Workshop(Cache(tmp_path / "worker"))
    (entry,) = (await localized(store, worker, job, request)).suite.entries
    assert (await open_source(worker, entry.model)).digest == original.digest


async def test_a_missing_file_is_a_case_error(model_format, sample, workshop):
    with pytest.raises(CaseError, match="No such file") as raised:
        await model_format.open(workshop, Model(name="m", source=sample.file_name))
    assert raised.value.cause == Cause.MISSING_FILE


def test_the_endings_keep_the_order_that_messages_give_them_in():
    assert ENDINGS[:5] == (".mlir", ".mlirbc", ".onnx", ".tflite", ".vmfb")


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("/a/m.mlirbc", "mlir"),
        ("/a/M.ONNX", "onnx"),
        ("/a/why?.vmfb", "vmfb"),
        ("https://host/m.tflite?as=m.onnx", "tflite"),
        ("hf://owner/repo@v1.0/onnx/model.onnx", "onnx"),
    ],
)
def test_a_format_goes_by_the_ending_in_any_case_and_without_a_query(source, name):
    assert is_model(source)
    assert format_of(Model(name="m", source=source)).name == name


def test_a_blob_with_no_ending_is_no_model_for_a_suite_but_goes_to_the_compiler():
    blob = "/home/me/.cache/blobs/0123abcd"
    assert not is_model(blob)
    assert format_of(Model(name="m", source=blob)).name == "mlir"


def test_a_format_needs_no_ending(monkeypatch):
    class Repository(Format):
        name = "repository"

        def claims(self, source):
            return source == "zoo:name"

        async def to_mlir(self, workshop, model, source):
            raise Unsupported("IREE cannot compile it")

    monkeypatch.setitem(FORMATS, "repository", Repository())
    assert is_model("zoo:name")
    assert format_of(Model(name="m", source="zoo:name")).name == "repository"


@pytest.mark.slow
async def test_only_an_optional_model_is_skipped_when_it_cannot_be_downloaded(workshop, tmp_path):
    with web_server(tmp_path) as url:
        with pytest.raises(Unsupported, match=r"m is optional, .* HTTP 404"):
            await open_source(workshop, Model(name="m", source=f"{url}/m.mlir", optional=True))
        with pytest.raises(CaseError) as raised:
            await open_source(workshop, Model(name="m", source=f"{url}/m.mlir"))
    assert raised.value.cause == Cause.DOWNLOAD


def test_the_table_imports_no_large_library():
    """Every command imports it, and so does each job's process in part."""
    code = "import sys, ireebench_async.artifacts.formats.table; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    large = {"numpy", "onnx", "onnxruntime", "ai_edge_litert", "iree", "httpx", "torch"}
    assert large.intersection(loaded) == set()
