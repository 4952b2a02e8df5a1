"""IREE's own suites, run: real IREE, with a local server in the place of Azure."""

import json
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import iree.runtime
import numpy as np
import pytest

from ireebench_async.core.result import Launch
from ireebench_async.core.suite_test import Golden, SuiteTest
from ireebench_async.metrics.goldens import hold, updated_value
from ireebench_async.record.verdict import VERDICT
from ireebench_async.testbed.phone import write
from tests.helpers import QUICK, WHEEL_TOOLS, Served, data, elementwise, web_server
from tests.iree_suites import CPU_FLAGS, PIPELINE, SCALING, benchmark, save, torch_models


def by_name(run):
    return {Path(result["model"]).name: result for result in run.results}


def outcomes(run):
    return {name: result["cause"] or result["status"] for name, result in by_name(run).items()}


def on_azure(url):
    path = Path("azure" + urlsplit(url).path)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def weights_of(*values):
    index = iree.runtime.ParameterIndex()
    index.add_buffer("weights", np.array(values, np.float32))
    index.create_archive_file("weights.irpa")
    return str(Path("weights.irpa").absolute())


def test_the_toy_llama_and_torch_ops_run_here_on_a_phone_and_on_a_host(lab, cli):
    lab.add_phone(tools=WHEEL_TOOLS)
    lab.add_host()
    devices = Path("devices.toml").read_text() + lab.devices_file().read_text()
    Path("devices.toml").write_text(devices)
    shutil.copytree(data("iree-suites/made"), "suites/made")
    llama = "https://sharkpublic.blob.core.windows.net/llama"
    for path in Path("suites").rglob("*.json"):
        path.write_text(path.read_text().replace("../sharktank_models/llama3.1/assets", llama))
    shutil.copytree(data("iree-suites/sharktank_models/llama3.1/assets"), "azure/llama")
    shutil.copy(data("iree-suites/torch_ops/torch_ops_cpu_llvm_sync.json"), "suites")
    for name, error in (("ATB/64x64xf32", 0), ("ABT/64x64xf32", 0.001)):
        folder = shutil.copytree(
            data(f"iree-suites/torch_ops/generated/{name}"), f"suites/generated/{name}"
        )
        case = json.loads(Path(folder, "run_module_io.json").read_text())
        np.random.seed(case["seed"])
        a, b = (np.random.rand(64, 64).astype("float32") for _ in range(2))
        np.save(
            on_azure(case["expected_output"][0]["url"]), a.T @ b if not error else a @ b.T + error
        )

    with web_server("azure") as azure:
        flags = ["suites", f"--mirror={azure}", *QUICK]
        assert "To download: 3.5 MB in 4 files." in cli(*flags, "--dry-run").stdout
        run = cli(*flags, "--out=run", folder=Path("run"), status=1)
    found = {
        (each["device"], each["model"]): each["cause"] or each["verified"] for each in run.results
    }
    expected = {
        "toy_llama/compstat_cpu": None,
        "toy_llama/decode_benchmark_cpu": None,
        "toy_llama/prefill_benchmark_cpu": None,
        "torch_ops_cpu_llvm_sync/ATB/64x64xf32": True,
        "torch_ops_cpu_llvm_sync/ABT/64x64xf32": "wrong_output",
    }
    assert found == {
        (device, name): it
        for device in ("local", "phone1", "host1")
        for name, it in expected.items()
    }
    for result in run.results:
        assert bool(result["latency_ns"]) == ("benchmark" in result["model"])
        assert ("--iree-llvmcpu-target-cpu=host" in result["built_with"]["flags"]) == (
            result["device"] == "local"
        )
    rows = json.loads(Path("run/job_summary.json").read_text())["compstat"]["rows"]
    assert rows[0][:3] == ["compstat_cpu.json on host1", 200, 165]


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("torch_models/sdxl/clip_benchmark_cpu", "torch_models/sdxl/modules/clip_cpu"),
        (
            "sharktank_models/benchmarks/sdxl/clip_cpu",
            "sharktank_models/quality_tests/sdxl/clip_cpu",
        ),
    ],
)
def test_the_flags_are_the_plugins_own(cli, name, written):
    test, module = (
        json.loads(data(f"iree-suites/{each}.json").read_text()) for each in (name, written)
    )
    tokens = ", ".join(f"%in{at}: tensor<1x64xi64>" for at in range(4))
    program = f"""func.func @encode_prompts({tokens}) -> tensor<1x64xi64> {{
        %sum = arith.addi %in0, %in1 : tensor<1x64xi64>
        return %sum : tensor<1x64xi64> }}"""
    on_azure(module["mlir"]).write_text(program)
    shutil.copy(weights_of(0), on_azure(module.get("real_weights") or test["weights"][0]["url"]))
    result = cli.sweep(data(f"iree-suites/{name}.json"), "--mirror=azure", *QUICK).result
    assert result["built_with"]["flags"] == [
        flag for flag in module["compiler_flags"] if "dump-statistics" not in flag
    ]
    arguments = [each.partition("../store/")[0] for each in result["recipe"]["args"]]
    assert arguments.count("--input=1x64xi64") == 4
    own = {each for each in arguments if not each.startswith("--task_topology")}
    assert own == {
        "--module=",
        "--device=local-task",
        "--function=encode_prompts",
        "--parameters=model=",
        "--input=1x64xi64",
        *test.get("run_args", ()),
        *test.get("benchmark_flags", ()),
    }


@pytest.mark.parametrize(
    ("statistic", "limit", "verdict", "update"),
    [
        ("minimum", 2.1, "met", 2),
        ("mean", 4.9, "missed", 5),
        ("first", 4.1, "met", 4),
        ("first", 3.9, "missed", 4),
    ],
)
def test_each_format_goes_by_its_own_statistic(statistic, limit, verdict, update):
    golden = Golden(metric="latency_ns", key="k", value=limit * 5e5, factor=2, statistic=statistic)
    test = SuiteTest(family="torch_ops", file="f", goal="time", goldens=(golden,))
    launches = [
        Launch(latency_ns=1, repetitions_ns=(4e6 * it, 2e6 * it, 9e6 * it)) for it in (0.5, 1, 3)
    ]
    (held,) = hold(test, launches, {}, adaptive=False)
    assert (held.verdict, updated_value(held)) == (verdict, update)


def quality(expected, **keys):
    return benchmark(
        type="quality",
        modules=["m/modules/scaling", "m/modules/pipeline"],
        weights=[{"type": "url", "scope": "model", "url": weights_of(1, 2, 3, 4)}],
        inputs=[{"value": "4xf32=1"}],
        expected_outputs=[{"value": expected}],
        run_args=["--function=twice", "--expected_f32_threshold=0.1"],
    )


def compstat(**goldens):
    return {"type": "compstat", "markers": ["cpu"], "module": "m/modules/scaling", **goldens}


def test_goldens_and_answers_decide_and_no_golden_leaves_only_the_answers(cli):
    repeating = ["--function=scale", "--benchmark_repetitions=4", "--benchmark_min_time=3x"]
    folder = torch_models(
        slow=benchmark(golden_time_ms=1e-6, run_args=repeating),
        large=compstat(golden_dispatch_count=1, golden_binary_size=100),
        right=quality("4xf32=1 4 9 16.05"),
        wrong=quality("4xf32=1 4 9 16.2"),
    )
    run = cli.sweep(folder, "--launches=2", "--cooldown=0", status=1)
    assert outcomes(run) == {
        "slow": "golden",
        "large": "golden",
        "right": "ok",
        "wrong": "wrong_output",
    }
    slow, large = (by_name(run)[name] for name in ("slow", "large"))
    assert [len(launch["repetitions_ns"]) for launch in slow["launches"]] == [4, 4]
    assert "To accept that, set golden_time_ms to " in slow["error"]
    assert [held["verdict"] for held in large["test"]["goldens"]] == ["met", "missed"]
    assert f"golden_binary_size = {large['metrics']['module_bytes']['median']:.0f}" in run.stdout
    assert "| slow.json |" in (run.folder / "job_summary.md").read_text()

    run = cli.sweep(folder, *QUICK, "--no-golden", status=1)
    assert outcomes(run) == {"slow": "ok", "large": "ok", "right": "ok", "wrong": "wrong_output"}


def test_they_are_ordinary_cases_for_ab_nightly_compare_replay_and_the_dashboard(cli):
    folder = torch_models(timed=benchmark(), counted=compstat(), checked=quality("4xf32=1 4 9 16"))
    first = cli.sweep("nightly", folder, *QUICK, "--commit=c1")
    shutil.copytree(folder, "older")
    second_dispatch = """%held = util.optimization_barrier %y : tensor<4xf32>
        %z = arith.maximumf %held, %x : tensor<4xf32>
        return %z"""
    write(Path(folder, "scaling.mlir"), SCALING.replace("return %y", second_dispatch))
    only = "--markers=not benchmark"
    night = cli.sweep("nightly", folder, only, *QUICK, "--commit=c2", status=3)
    assert "1 dispatch -> 2 dispatches" in (night.folder / VERDICT).read_text()

    verdicts = cli.sweep("ab", "older", folder, only, *QUICK, "--json", status=3).json
    assert {(each["case"][:9], each["metric"]) for each in verdicts} == {
        ("m/counted", "dispatch_count"),
        ("m/counted", "module_bytes"),
    }
    rows = cli("compare", first.folder, night.folder, "--json", status=None).json["cases"]
    assert {row["case"].split("/")[1]: row["verdict"] for row in rows} == {
        "counted": "slower",
        "checked": "slower",
        "timed": "gone",
    }
    assert outcomes(cli.sweep("replay", first.folder, "*")) == dict.fromkeys(
        ["timed", "counted", "checked"], "ok"
    )
    assert len(cli("export", first.folder).stdout.splitlines()) == 1 + 3
    assert len(cli("export", first.folder, "--format=legacy").json["benchmarks"]) == 1
    served = Served(cli.spawn("serve", "--port=0"))
    for metric, counted in (("latency_ns", "passed"), ("dispatch_count", "ok")):
        cells = {
            it["rows"][0]["case"][:9]: it["rows"][0]["cells"][0]
            for it in served.get("grid", metric=metric)["models"]
        }
        assert cells["m/counted"]["state"] == counted


def test_expected_failures_are_strict(cli):
    formula = {"Formula": {"shape": [64]}}
    names = ["broken", "mended", "crashing", "wrong", "unrun", "timed"]
    for name in names:
        program = "not MLIR" if name == "broken" else elementwise("main").read_text()
        write(Path(f"generated/A/{name}/test.mlir"), program)
        case = {
            "mode": "benchmark" if name == "timed" else "compare",
            "flat_args": [formula] * (1 if name == "crashing" else 2),
            "expected_output": [{"url": None, "value": "../../../zeros.npy"}],
        }
        save(f"generated/A/{name}/run_module_io.json", case)
    np.save("zeros.npy", np.zeros(64, "float32"))
    configuration = {
        "config_name": "c",
        "iree_compile_flags": CPU_FLAGS,
        "iree_run_module_flags": [],
        "skip_run_tests": ["A/unrun", "A/mended"],
        "expected_compile_failures": ["A/broken", "A/mended"],
        "expected_run_failures": ["A/crashing", "A/wrong"],
    }
    save("ops.json", configuration)
    run = cli.sweep("ops.json", "--only=ops/A/[!t]*", *QUICK, status=1)
    assert outcomes(run) == {
        "broken": "expected",
        "mended": "unexpected_pass",
        "crashing": "expected",
        "wrong": "wrong_output",
        "unrun": "ok",
    }
    cli.sweep("ops.json", "--only=*broken", *QUICK)


def test_sharktank_without_weights_gets_the_compilers_splats(cli):
    write(Path("quality_tests/m/scaling.mlir"), SCALING)
    write(Path("quality_tests/m/pipeline.mlir"), PIPELINE)
    np.ones(4, "float32").tofile("quality_tests/m/ones.bin")
    test = {
        "mlir": "scaling.mlir",
        "compiler_flags": CPU_FLAGS,
        "pipeline_mlir": "pipeline.mlir",
        "pipeline_compiler_flags": CPU_FLAGS,
        "add_pipeline_module": True,
        "inputs": [{"source": "ones.bin", "value": "4xf32"}],
        "device": "local-task",
        "run_function": "twice",
    }
    save("quality_tests/m/a_b_cpu.json", test)
    goldens = {
        "golden_time_ms": {"cpu": 900},
        "golden_time_tolerance_multiplier": {"cpu": 1.1},
        "golden_dispatch": {"cpu": 1},
    }
    save(
        "benchmarks/m/a_b_cpu.json",
        {"function_run": "scale", "device": "local-task", "inputs": ["4xf32"], **goldens},
    )
    run = cli.sweep("quality_tests", "benchmarks", *QUICK)
    assert [result["status"] for result in run.results] == ["ok", "ok"]
    summary = json.loads((run.folder / "job_summary.json").read_text())
    assert summary["dispatch_summary"] == [["m", "a_b", 1, 1]]
    assert summary["time_summary"][0][3] == 900


def test_a_suite_of_ours_has_several_modules_and_weights_by_url_or_by_seed(cli):
    torch_models()
    weights_of(1, 2, 3, 4)
    np.save("ones.npy", np.ones(4, "float32"))
    with web_server(".") as url:
        Path("own.toml").write_text(f"""
            [models.by_url]
            source = "suite/pipeline.mlir"
            modules = ["suite/scaling.mlir"]
            parameters = "model={url}/weights.irpa"
            inputs = "@{url}/ones.npy"
            expected_outputs = "4xf32=1 4 9 16"
            [models.by_seed]
            source = "suite/pipeline.mlir"
            modules = [{{ source = "suite/scaling.mlir", compile_flags = ["--iree-opt-level=O1"] }}]
            parameters = "model=random:7:suite/scaling.mlir"
        """)
        run = cli.sweep("own.toml", *QUICK)
    checks = {name: result["verification"] for name, result in by_name(run).items()}
    assert checks == {
        "by_url": "matches the expected output",
        "by_seed": "matches a plain CPU build",
    }
