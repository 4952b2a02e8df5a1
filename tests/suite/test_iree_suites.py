"""Reading IREE's own suites, and which devices their tests go to."""

import json
from pathlib import Path

import pytest
from _pytest.mark.expression import Expression
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.artifacts.model_files import files_of
from ireebench_async.artifacts.targets import TARGETS
from ireebench_async.core.device import Device
from ireebench_async.core.errors import UsageError
from ireebench_async.core.hardware import Gpu
from ireebench_async.runtime.iree.stated_flags import for_another_cpu
from ireebench_async.suite.iree.markers import selects
from ireebench_async.suite.plan import plan
from ireebench_async.suite.suite import load_suite
from tests import samples
from tests.helpers import data, data_files
from tests.iree_suites import CPU_FLAGS, benchmark, save, torch_models

HOST = Device(name="host", transport="ssh")
AZURE = "https://sharkpublic.blob.core.windows.net"


def load(source, **overrides):
    warnings = []
    return load_suite([str(source)], overrides, warn=warnings.append), warnings


def names(source, **overrides):
    return [entry.model.name for entry in load(source, **overrides)[0].entries]


def cases_on(source, name="MI325X", chip="gfx942", **overrides):
    gpu = Gpu(
        name=f"AMD Instinct {name}", vendor="amd", architecture=chip, backend="hip", target=chip
    )
    profile = samples.profile(platform="linux", libc="glibc 2.36", gpus=(gpu,) if chip else ())
    groups = plan(load(source, **overrides)[0], {}, HOST, profile)
    return [case for group in groups for case in group.cases]


@data_files("iree-suites/**/*.json")
def test_every_file_is_planned_without_a_warning(path):
    cases = cases_on(path)
    assert cases
    assert all(path.stem in case.model.name and not case.error for case in cases)
    assert load(path)[1] == []


def test_a_folder_gives_each_test_once_under_the_name_that_it_has_alone():
    folder = data("iree-suites/torch_models")
    tests = folder.glob("*/*.json")
    assert sorted(names(folder)) == sorted(name for path in tests for name in names(path))
    assert names(folder, markers="cpu and not (quality or compstat)") == ["sdxl/clip_benchmark_cpu"]


@pytest.mark.parametrize(
    ("gpu", "overrides", "skip"),
    [
        (("MI325X", "gfx942"), {}, None),
        (
            ("MI300X", "gfx942"),
            {},
            "its golden time is for mi325, and the GPU is AMD Instinct MI300X",
        ),
        (("MI300X", "gfx942"), {"no_golden": True}, None),
        (("MI250X", "gfx90a"), {"no_golden": True}, "it is for gfx942"),
        (("", None), {}, "no GPU for hip was found"),
        (("MI325X", "gfx942"), {"drivers": ["local-task"]}, "its flags compile for hip"),
    ],
)
def test_a_test_goes_only_to_a_device_that_fits(gpu, overrides, skip):
    (case,) = cases_on(
        data("iree-suites/torch_models/sdxl/clip_benchmark_mi325.json"), *gpu, **overrides
    )
    assert case.skip is None if skip is None else case.skip.startswith(skip)


def test_sharktank_goes_by_the_back_end_the_sku_and_the_chip():
    folder = data("iree-suites/sharktank_models")
    assert names(folder / "benchmarks", backend="cpu") == ["benchmarks/sdxl/clip_cpu"]

    def model(name, **choices):
        return load(folder / f"{name}.json", **choices)[0].entries[0].model

    whole = model("benchmarks/sdxl/e2e_rocm", sku="mi308")
    assert [(golden.value, golden.factor) for golden in whole.test.goldens] == [(270.2e6, 1.1)]
    assert whole.source.endswith("test_suite_files/sdxl_pipeline_bench_f16.mlir")
    assert len(whole.modules) == len(whole.parameters) == 3
    assert any(flag.endswith("unet_fp16_mi308.mlir") for flag in whole.modules[1].compile_flags)
    assert (
        "--iree-rocm-target=gfx90a"
        in model("benchmarks/sdxl/vae_rocm", chip="gfx90a").test.compile_flags
    )
    assert "gfx90a" in model("benchmarks/sdxl/punet_int8_fp16_rocm", chip="gfx90a").test.skip
    (warning,) = load(folder / "benchmarks/sdxl/clip_cpu.json", sku="mi300")[1]
    assert warning.endswith("it has no golden time for mi300. For one, give --sku cpu")


def test_onnx_models_is_a_list_of_models():
    test = "tests/model_zoo/validated/vision/body_analysis_models_test.py::test_models"
    document = {
        "config_name": "c",
        "iree_compile_flags": CPU_FLAGS,
        "iree_run_module_flags": ["--device=local-sync"],
        "tests_and_expected_outcomes": {
            "default": "skip",
            f"{test}[a/b.onnx]": "fail-compile",
            f"{test}[a/c.onnx]": "skip",
        },
    }
    Path("zoo.json").write_text(f"// JSON5\r\n{json.dumps(document)[:-1]},}}", encoding="utf-8-sig")
    (entry,) = load("zoo.json")[0].entries
    assert (
        entry.model.source
        == "hf://onnxmodelzoo/legacy_models/validated/vision/body_analysis/a/b.onnx"
    )
    assert (entry.model.test.expected_failures, entry.matrix.drivers) == (
        ("compile",),
        ("local-sync",),
    )


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"golden_time_ms": "fast"}, "golden_time_ms: Expected `float | null`, got `str`"),
        ({"golden_time_ms": -1}, "golden_time_ms: Expected `float` >= 0"),
        ({"golden_time_ms": float("nan")}, "golden_time_ms: "),
        ({"tolerance_factor": 0}, "tolerance_factor: "),
        ({"type": "benchmarks"}, "type: unknown value 'benchmarks'. Did you mean 'benchmark'?"),
        ({"markers": "cpu"}, "markers: Expected `array`"),
        ({"modules": []}, "modules: "),
        ({"modules": ["m/none"]}, "modules: no folder above it has m/none.json"),
        ({"weights": [{"type": "zeros", "scope": "m"}]}, "weights[0].type: "),
        ({"weights": [{"type": "random", "scope": "m"}]}, "weights: random ones need"),
        ({"weights": [{"type": "url", "scope": "m", "url": "no.irpa"}]}, "weights: "),
        ({"inputs": [{}]}, "inputs: each needs a value or a file"),
        ({"run_args": ["--device=hipp"]}, "run_args: there is no driver 'hipp'"),
        ({"run_args": ["a\0"]}, "run_args[0]: "),
    ],
)
def test_a_bad_value_names_its_file_and_its_key(keys, complaint):
    with pytest.raises(UsageError) as error:
        load(torch_models(bad=benchmark(**keys)))
    assert f"suite/m/bad.json: {complaint}" in str(error.value)


def test_unknown_keys_files_and_markers_are_warnings():
    folder = torch_models(
        a=benchmark(golden_time=3, inputs=[{"value": "4xf32", "uri": ""}]), b={"typ": 1}
    )
    warnings = "\n".join(load(folder, markers="cpu or cuda")[1])
    assert (
        "a.json: unknown key 'golden_time' is ignored. Did you mean 'golden_time_ms'?" in warnings
    )
    assert "a.json: inputs: unknown key 'uri' is ignored" in warnings
    assert "b.json: it is passed over" in warnings
    assert "No test has the marker 'cuda'" in warnings


def test_what_would_run_nothing_is_refused():
    folder = torch_models(a=benchmark())
    with pytest.raises(UsageError, match=r"selects no test\. No test has the marker 'cpus'"):
        load(folder, markers="cpus")
    with pytest.raises(UsageError, match="holds no test of IREE's"):
        load(save("old.json", {"pixel-6-pro": {"run_configs": {}}}))
    with pytest.raises(UsageError, match="--markers would change nothing"):
        load("suite/scaling.mlir", markers="cpu")
    Path("suite/m/a.json").write_text('{\n "type": \u201cquality\u201d\n}')
    with pytest.raises(UsageError, match=r"a\.json: not valid JSON, at or before line 2"):
        load(folder)


@given(
    words=st.lists(
        st.sampled_from(["a", "local-task", "c", "and", "or", "not", "(", ")"]), max_size=7
    ),
    markers=st.sets(st.sampled_from(["a", "local-task"])),
)
def test_markers_select_as_pytests_do(words, markers):
    text = " ".join(words)
    try:
        expression = Expression.compile(text)
    except SyntaxError:
        with pytest.raises(UsageError, match="expected"):
            selects(text, markers)
    else:
        assert selects(text, markers) == (not words or expression.evaluate(markers.__contains__))


def test_host_means_the_device_that_runs_it():
    arm = TARGETS["android-arm64"]
    assert for_another_cpu(CPU_FLAGS, arm) == arm.flags
    assert for_another_cpu(CPU_FLAGS[:2], arm) == arm.flags[:3]
    named = (*CPU_FLAGS[:2], "--iree-llvmcpu-target-cpu=znver4")
    assert for_another_cpu(named, arm) == named


def test_a_mirror_is_a_server_or_a_folder_for_all_addresses_or_some():
    weights = [{"type": "url", "scope": "model", "url": f"{AZURE}/c/a%20b.irpa?signature"}]
    folder = torch_models(a=benchmark(weights=weights, inputs=[{"url": f"{AZURE}/d/x.npy"}]))
    Path("near").mkdir()
    Path("near/a b.irpa").touch()

    def files(*mirrors):
        suite, warnings = load(folder, mirrors=mirrors)
        return files_of(suite.entries[0].model)[1:], warnings

    assert files("http://lab/") == (["http://lab/d/x.npy", "http://lab/c/a%20b.irpa"], [])
    found, (warning,) = files(f"{AZURE}/c=near")
    assert found == [f"{AZURE}/d/x.npy", str(Path("near/a b.irpa").absolute())]
    assert "no mirror has 1 file" in warning
