import gzip
import json
import re
import subprocess
import zipfile
from collections import defaultdict
from pathlib import Path

from ireebench_async.artifacts.targets import DEFAULT_VARIANT, TARGETS
from ireebench_async.artifacts.toolchain import compiler_folder
from ireebench_async.core.case import Model, Variant
from ireebench_async.core.matrix import Matrix
from ireebench_async.suite.entries import Entry
from ireebench_async.suite.suite import BUILTIN, Suite, load_suite
from ireebench_async.testbed.phone import write
from ireebench_async.workflow.compile_matrix import AS_BUILT, Cell, cells_of, plan_cells
from tests.helpers import QUICK, data, elementwise, web_server
from tests.small_models import onnx_model, tflite_model

ATTENTION = BUILTIN / "attention.mlir"


def cuda_cells(source, *variants):
    entry = Entry(Model(name="m", source=source), Matrix(variants=variants))
    return cells_of(Suite(entries=(entry,)), entry, [TARGETS["cuda"]])


def test_a_variant_that_does_not_fit_is_a_skip_only_when_it_was_named():
    assert [cell.variant.name for cell in cuda_cells("m.mlir", "all")] == ["default", "optimized"]
    (cell,) = cuda_cells("m.mlir", "fp16")
    assert (cell.status, cell.error) == ("skipped", "the variant fp16 is for mali")


def test_a_ready_module_is_one_cell_whatever_the_targets_and_variants():
    (cell,) = cuda_cells("m.vmfb", "all")
    assert cell == Cell(cell.model, AS_BUILT, DEFAULT_VARIANT)


async def test_a_model_that_is_listed_twice_is_one_cell_unless_its_flags_differ():
    def entry(*flags):
        own = (Variant("mine", flags),)
        return Entry(Model(name="m", source="m.mlir"), Matrix(variants=("mine",)), variants=own)

    (same,) = await plan_cells(Suite(entries=(entry("--a"), entry("--a"))), ["cuda"])
    assert same.status == "ok"
    (rivals,) = await plan_cells(Suite(entries=(entry("--a"), entry("--b"))), ["cuda"])
    assert rivals.status == "failed"
    assert "different flags" in rivals.error


def test_a_cells_file_is_named_for_its_model_target_and_variant():
    (cell,) = cuda_cells("m.mlir", "default")
    assert cell.stem == "m-cuda-sm_80-default"


def test_every_target_compiles_with_the_variants_that_fit(cli, own_cache):
    matrix = ["--target", "native", *TARGETS, "--variant", "all"]
    command = ["compile", elementwise("f"), *matrix, "--json"]
    rows = cli(*command).json
    variants = defaultdict(list)
    for row in rows:
        variants[row["target"]].append(row["variant"])
    assert variants["native"] == ["default", "padfuse", "mmt4d", "im2col_mmt4d", "optimized"]
    assert variants["android-arm64"] == variants["native"]
    assert variants["mali"] == ["default", "padfuse", "fp16", "optimized"]
    assert variants["adreno"] == ["default", "padfuse", "optimized"]
    assert variants["cuda"] == ["default", "optimized"]
    assert all(zipfile.is_zipfile(row["module"]) for row in rows)
    assert not any(row["cached"] for row in rows)
    assert all(row["cached"] for row in cli(*command).json)
    assert cli.sweep(rows[0]["module"], *QUICK).result["status"] == "ok"


FAULTY_COMPILER = f"""#!/bin/sh
case $* in
*--crash*) kill -SEGV $$;;
*--hang*) sleep 301;;
esac
exec {compiler_folder()}/iree-compile "$@"
"""
FAULTY_SUITE = """
models = ["f.mlir"]
variants = ["default", "crash", "hang"]
[custom_variants.crash]
flags = "--crash"
[custom_variants.hang]
flags = "--hang"
"""


def test_a_crash_or_a_hang_costs_one_cell_and_a_suite_can_add_variants(cli):
    elementwise("f")
    write(Path("b/iree-compile"), FAULTY_COMPILER, 0o755)
    Path("s.toml").write_text(FAULTY_SUITE)
    flags = ["--iree-build=b", "--compile-timeout=10", "--json"]
    fine, crash, hang = cli("compile", "s.toml", *flags, status=1).json
    assert fine["status"] == "ok"
    assert "SIGSEGV" in crash["error"]
    assert "in time" in hang["error"]
    log = Path(crash["error"].rpartition(": ")[2])
    assert "--crash" in log.read_text()


def test_an_unsupported_operator_is_named(cli):
    models = [tflite_model(custom="MyDetector"), onnx_model("y = mine.Frobnicate(x)")]
    tflite, onnx = cli("compile", *models, "--json", status=1).json
    assert "MyDetector" in tflite["error"]
    assert "Frobnicate" in onnx["error"]


def test_the_fp16_variant_is_checked_against_the_float_reference(cli):
    Path("s.toml").write_text(f"""
        models = ["{tflite_model()}"]
        variants = "half"
        [custom_variants.half]
        flags = "--iree-input-demote-f32-to-f16"
    """)
    for inputs in ([], ["--input=1x16xf32=0.5"]):
        result = cli.sweep("s.toml", *QUICK, *inputs).result
        assert result["verification"] == "matches LiteRT"
        assert "1x16xf16" in " ".join(result["recipe"]["args"])


def test_real_quantized_models_verify_or_say_why_not(cli):
    models = [data("models/pretrainedResnet_quant.tflite"), data("models/person_detect.tflite")]
    run = cli.sweep(*models, "--runtime=iree", "--runtime=litert", *QUICK, status=1)
    unverified = {each["runtime"]: each for each in run.results if not each["verified"]}
    assert [each["model"] for each in unverified.values()] == ["person_detect"] * 2
    assert "quantiz" in unverified["litert"]["error"]
    assert "LiteRT cannot run the model" in unverified["iree"]["notes"][0]


def test_the_shipped_suites_download_by_url(cli, tmp_path):
    assert len(load_suite(["mobile"]).entries) == 16
    assert len(load_suite(["web"]).entries) == 6
    text = (BUILTIN / "web.toml").read_text()
    for name in re.findall(r"/([^/]+\.tflite)", text):
        Path(name).write_bytes(tflite_model().read_bytes())
    with web_server(tmp_path) as url:
        Path("web.toml").write_text(re.sub(r'https://[^"]+/', f"{url}/", text))
        rows = cli("sizes", "web.toml", "--target=wasm", "--json").json
    assert [row["status"] for row in rows] == ["ok"] * 6


def test_sizes_for_the_web(cli, needs):
    needs("node")
    outputs = ["--json", "--web-dir=web", "--keep=kept", "--csv=s.csv"]
    wasm, native = cli("sizes", ATTENTION, *outputs).json
    module = Path("web/attention-wasm-default.vmfb")
    compressed = Path(f"{module}.gz")
    assert wasm["module_bytes"] == module.stat().st_size
    assert wasm["gzip_bytes"] == compressed.stat().st_size
    assert gzip.decompress(compressed.read_bytes()) == module.read_bytes()
    assert native["dispatch_count"] >= 3
    assert list(Path("kept").glob("*/sources/*.mlir"))
    assert len(Path("s.csv").read_text().splitlines()) == 3

    code = zipfile.ZipFile(module).extract(wasm["executables"][0]["name"])
    validate = f"new WebAssembly.Module(require('fs').readFileSync({code!r}))"
    subprocess.run(["node", "-e", validate], check=True)

    (ready,) = cli("sizes", module, "--json").json
    assert ready["executables"] == wasm["executables"]
    (unlinked,) = cli("sizes", ATTENTION, "--target=native", "--per-dispatch", "--json").json
    assert len(unlinked["executables"]) >= 3

    # It has grown by 5% since this.
    earlier = wasm | {"module_bytes": wasm["module_bytes"] * 100 // 105}
    Path("old.json").write_text(json.dumps([earlier]))
    against = ["sizes", ATTENTION, "--target=wasm", "--against=old.json"]
    cli(*against, "--budget=2", status=1)
    cli(*against, "--budget=10", status=0)
    Path("old.json").write_text(json.dumps([earlier | {"model": "another"}]))
    assert "judged nothing" in cli(*against, "--budget=10", status=1).stderr
