"""LiteRT and ONNX Runtime beside IREE. Their native programs are stand-ins."""

import csv
import io
from pathlib import Path

import pytest

from ireebench_async.core.errors import CaseError
from ireebench_async.runtime.litert import read_benchmark_model
from ireebench_async.runtime.onnxruntime import read_perf_test
from ireebench_async.support.process import Completed
from ireebench_async.testbed.phone import write
from tests.helpers import QUICK, STAND_IN, data, modules
from tests.small_models import onnx_model, tflite_model


def said(text, status=0):
    return Completed(status, b"", text.encode())


@pytest.mark.parametrize(
    ("name", "microseconds"),
    [
        ("tflite/2020-android-gpu.partial.txt", 119375),
        ("tflite/old-no-stats.partial.txt", 66767.6),
        ("litert-benchmark/litert-benchmark.stdout", 430),
    ],
)
def test_real_benchmark_model_output(name, microseconds):
    assert read_benchmark_model(
        said(data(f"tools/{name}").read_text())
    ).latency_ns == pytest.approx(microseconds * 1e3)


def test_a_time_that_is_only_partly_the_gpus_says_so():
    whole = (
        "Explicitly applied GPU delegate, and the model graph will be completely executed by the "
    )
    whole += "delegate.\nInference (avg): 2 ms\n"
    partly = whole.replace("completely", "partially")
    split = (
        "61 operations will run on the GPU, and the remaining 3 operations will run on the CPU.\n"
    )
    assert read_benchmark_model(said(whole)).notes == ()
    assert read_benchmark_model(said(partly.replace("GPU", "XNNPACK"))).notes == ()
    assert "the rest of the model ran on the CPU" in read_benchmark_model(said(partly)).notes[0]
    assert read_benchmark_model(said(split + partly)).notes == (
        "Only partly the GPU's time: 61 operations ran on the GPU, and 3 on the CPU",
    )


def test_newer_and_cut_short_forms():
    warm_up = "INFO: count=4 first=9 curr=9 min=9 max=9 avg=9 std=0\n"
    assert (
        read_benchmark_model(
            said(f"{warm_up}INFO: count=5 first=1 curr=2 avg=1.24027e+06 std=1 p5=1")
        ).latency_ns
        == 1.24027e9
    )
    assert read_benchmark_model(said("count=1 curr=9\ncount=1 curr=70")).latency_ns == 70e3
    assert read_perf_test(said("Average inference time cost total: 34.5 ms")).latency_ns == 34.5e6
    for bad in (said(warm_up), said("Inference (avg): 0.00 ms"), said("Inference (avg): 1 ms", 1)):
        with pytest.raises(CaseError):
            read_benchmark_model(bad)


def test_the_wheels_run_locally_and_on_a_host_interleaved_with_iree(lab, cli):
    lab.add_host()
    Path("devices.toml").write_text(
        Path("devices.toml").read_text() + lab.devices_file().read_text()
    )
    runtimes = ["--runtime=iree", "--runtime=litert", "--runtime=onnxruntime"]
    run = cli(
        tflite_model(),
        onnx_model(),
        *runtimes,
        *QUICK,
        "--launches=3",
        "--threads=1",
        "--out=run",
        folder=Path("run"),
    )
    measured = [result for result in run.results if result["status"] == "ok"]
    assert len(measured) == 8
    assert len(run.results) == 12
    assert all(result["verified"] for result in measured)
    assert (
        len(
            {
                (
                    r["model"],
                    r["mask"],
                    r["threads"],
                    r["recipe"]["bundles"]["inputs"]["files"]["0.bin"],
                )
                for r in measured
            }
        )
        == 2
    )
    order = [
        event["case"]
        for event in run.events("launched", device="host1")
        if event["case"].startswith("lite")
    ]
    assert all(len(set(order[at : at + 2])) == 2 for at in (0, 2, 4))
    assert "vs best" in run.stdout


def test_native_programs_on_a_phone_get_the_same_cores_and_inputs(lab, cli):
    record = '{ echo "$@"; ls ../store/*/test_data_set_0; } >>/data/local/tmp/args 2>&1'
    write(
        Path("t/benchmark_model"),
        f"#!/bin/sh\n{record}\necho 'Inference timings in us: Init: 1, Inference (avg): 250.5' >&2",
        0o755,
    )
    write(
        Path("ort/perf"), f"#!/bin/sh\n{record}\necho 'Average inference time cost: 0.5 ms'", 0o755
    )
    phone = lab.add_phone(
        tools=str(Path("t").absolute()), onnxruntime_tool=str(Path("ort/perf").absolute())
    )
    flags = [
        "--runtime=litert",
        "--runtime=onnxruntime",
        "--litert-delegate=xnnpack",
        "--litert-delegate=gpu",
        "--cores=little",
    ]
    run = cli.sweep(tflite_model(), onnx_model(), *flags, *QUICK)
    assert sorted(r["latency_ns"]["median"] for r in run.results if r["latency_ns"]) == [
        250500,
        250500,
        500000,
    ]
    args = (phone.root / "data/local/tmp/args").read_text()
    assert all(
        word in args
        for word in (
            "--num_threads=4",
            "--use_gpu=true",
            "--use_xnnpack=true",
            "files=x:../store",
            "-x 4",
            "input_0.pb",
        )
    )
    assert set((phone.root / "data/taskset.log").read_text().split()) == {"f"}


def test_csv_keeps_text_as_text_and_failures_empty(lab, cli):
    lab.add_phone(tools=STAND_IN)
    Path("broken.vmfb").write_text("not a module")
    run = cli.sweep(
        *modules(prefix="=cmd|"),
        "broken.vmfb",
        *QUICK,
        "--launches=3",
        "--cores=big",
        "--cores=all",
        status=1,
    )
    rows = list(csv.DictReader(io.StringIO(cli("export", run.folder, "--format=csv").stdout)))
    assert [(row["model"], bool(row["latency_ms"])) for row in rows] == [("'=cmd|0", True)] * 2 + [
        ("broken", False)
    ] * 2
    old = cli("export", run.folder, "--old-columns=mobile").stdout.splitlines()
    assert (
        old[0] == "device,model,runtime,driver/delegate,taskset,threads,"
        "latency (ms),vmhwm (KB),vmrss (KB),rssfile (KB)"
    )
