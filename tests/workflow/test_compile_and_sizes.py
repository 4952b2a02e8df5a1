import gzip
import json
import re
import subprocess
import zipfile
from pathlib import Path

from ireebench_async.artifacts.targets import TARGETS
from ireebench_async.artifacts.toolchain import compiler_folder
from ireebench_async.suite.suite import BUILTIN, load_suite
from ireebench_async.testbed.phone import write
from tests.helpers import QUICK, data, elementwise, web_server
from tests.small_models import onnx_model, tflite_model


def test_every_target_compiles_with_the_variants_that_fit(cli, own_cache):
    command = [
        "compile",
        elementwise("f"),
        "--target",
        "native",
        *TARGETS,
        "--variant",
        "all",
        "--json",
    ]
    rows = cli(*command).json
    variants = {
        target: [row["variant"] for row in rows if row["target"] == target]
        for target in ["native", *TARGETS]
    }
    assert (
        variants["native"]
        == variants["android-arm64"]
        == ["default", "padfuse", "mmt4d", "im2col_mmt4d"]
    )
    assert (variants["mali"], variants["adreno"], variants["cuda"]) == (
        ["default", "padfuse", "fp16"],
        ["default", "padfuse"],
        ["default"],
    )
    assert all(zipfile.is_zipfile(row["module"]) and not row["cached"] for row in rows)
    assert all(row["cached"] for row in cli(*command).json)
    assert cli.sweep(rows[0]["module"], *QUICK).result["status"] == "ok"


def test_a_crash_or_a_hang_costs_one_cell_and_a_suite_can_add_variants(cli):
    write(
        Path("b/iree-compile"),
        f'#!/bin/sh\ncase $* in *--crash*) kill -SEGV $$;; *--hang*) sleep 301;; esac\nexec {compiler_folder()}/iree-compile "$@"',
        0o755,
    )
    Path("s.toml").write_text(
        f'variants = ["default", "crash", "hang"]\nmodels = ["{elementwise("f")}"]\n[custom_variants.crash]\nflags = "--crash"\n[custom_variants.hang]\nflags = "--hang"'
    )
    fine, crash, hang = cli(
        "compile", "s.toml", "--iree-build=b", "--compile-timeout=10", "--json", status=1
    ).json
    assert fine["status"] == "ok" and "SIGSEGV" in crash["error"] and "in time" in hang["error"]
    assert "--crash" in Path(crash["error"].rpartition(": ")[2]).read_text()


def test_an_unsupported_operator_is_named(cli):
    rows = cli(
        "compile",
        tflite_model(custom="MyDetector"),
        onnx_model("y = mine.Frobnicate(x)"),
        "--json",
        status=1,
    ).json
    assert "MyDetector" in rows[0]["error"] and "Frobnicate" in rows[1]["error"]


def test_the_fp16_variant_is_checked_against_the_float_reference(cli, needs):
    Path("s.toml").write_text(
        f'variants = "half"\nmodels = ["{tflite_model()}"]\n[custom_variants.half]\nflags = "--iree-input-demote-f32-to-f16"'
    )
    for inputs in ([], ["--input=1x16xf32=0.5"]):
        result = cli.sweep("s.toml", *QUICK, *inputs).result
        assert result["verification"] == "matches LiteRT" and "1x16xf16" in " ".join(
            result["recipe"]["args"]
        )


def test_real_quantized_models_verify_or_say_why_not(cli):
    models = [data(f"models/{name}.tflite") for name in ("pretrainedResnet_quant", "person_detect")]
    run = cli.sweep(*models, "--runtime=iree", "--runtime=litert", *QUICK, status=1)
    (refused,) = (result for result in run.results if not result["verified"])
    assert (refused["model"], refused["runtime"]) == (
        "person_detect",
        "litert",
    ) and "quantiz" in refused["error"]


def test_the_shipped_suites_download_by_url(cli, tmp_path):
    assert [len(load_suite([name]).entries) for name in ("mobile", "web")] == [16, 6]
    text = (BUILTIN / "web.toml").read_text()
    for name in re.findall(r"/([^/]+\.tflite)", text):
        Path(name).write_bytes(tflite_model().read_bytes())
    with web_server(tmp_path) as url:
        Path("web.toml").write_text(re.sub(r'https://[^"]+/', f"{url}/", text))
        assert [
            row["status"] for row in cli("sizes", "web.toml", "--target=wasm", "--json").json
        ] == ["ok"] * 6


def test_sizes_for_the_web(cli, needs):
    needs("node")
    wasm, native = cli(
        "sizes", BUILTIN / "attention.mlir", "--json", "--web-dir=web", "--keep=kept", "--csv=s.csv"
    ).json
    module = Path("web/attention-wasm-default.vmfb")
    assert (
        wasm["module_bytes"] == module.stat().st_size
        and wasm["gzip_bytes"] == Path(f"{module}.gz").stat().st_size
    )
    assert gzip.decompress(Path(f"{module}.gz").read_bytes()) == module.read_bytes()
    assert (
        native["dispatch_count"] >= 3
        and list(Path("kept").glob("*/sources/*.mlir"))
        and len(Path("s.csv").read_text().splitlines()) == 3
    )
    code = zipfile.ZipFile(module).extract(wasm["executables"][0]["name"])
    subprocess.run(
        ["node", "-e", f"new WebAssembly.Module(require('fs').readFileSync({code!r}))"], check=True
    )
    assert cli("sizes", module, "--json").json[0]["executables"] == wasm["executables"]
    assert (
        len(
            cli(
                "sizes", BUILTIN / "attention.mlir", "--target=native", "--per-dispatch", "--json"
            ).json[0]["executables"]
        )
        >= 3
    )
    Path("old.json").write_text(
        json.dumps([wasm | {"module_bytes": wasm["module_bytes"] * 100 // 105}])
    )
    for budget, status in (("2", 1), ("10", 0)):
        cli(
            "sizes",
            BUILTIN / "attention.mlir",
            "--target=wasm",
            "--against=old.json",
            "--budget",
            budget,
            status=status,
        )
