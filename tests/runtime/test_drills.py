"""The makers' own programs in a study. These are stand-ins, which print as their source does."""

from pathlib import Path

import pytest

from ireebench_async.metrics.bench import Drill, Stretch, Unmeasurable
from ireebench_async.runtime.litert import read_phases
from ireebench_async.runtime.onnxruntime import read_calls
from ireebench_async.support.process import Completed
from ireebench_async.testbed.phone import write
from tests.helpers import SIMULATED, data
from tests.small_models import onnx_model, tflite_model

BENCHMARK_MODEL = """#!/bin/sh
for flag; do
  case $flag in --num_runs=*) runs=${flag#*=};; --warmup_runs=*) warm=${flag#*=};; esac
done
sleep 0.2
echo "INFO: Running benchmark for at least $warm iterations" >&2
sleep $((warm * 5))e-3
echo "INFO: count=$warm curr=5000" >&2
sleep $((runs * 8))e-3
echo "INFO: count=$runs first=8000 curr=8000 min=1 max=9 avg=8000 std=0" >&2
echo "INFO: Inference timings in us: Init: 1, First inference: 5000, Inference (avg): 8000" >&2
"""
PERF_TEST = """#!/bin/sh
runs=1; [ "$2" = times ] && runs=$4
for last; do :; done
case $last in calls.*)
  seq $runs | awk '{ print "a,b," ($1 % 33 ? 0.002 : 0.02) ",1,9," $1 }' >>"$last";; esac
sleep 0.25
echo "Session creation time cost: 0.1 s
First inference time cost: 40 ms
Average inference time cost: 10 ms
Total inference run time: 0.01 s"
"""


def said(text):
    return Completed(0, text.encode(), b"")


def test_benchmark_model_tells_its_two_phases():
    done = said(data("tools/tflite/2020-android-gpu.partial.txt").read_text())
    timed = Stretch(50, 119375e3)
    assert read_phases(done, Drill(54)).stretches == [Stretch(4, 122373e3), timed]
    assert read_phases(done, Drill(50, warm_up=0.5)).stretches == [timed]
    with pytest.raises(Unmeasurable):
        read_phases(said("Inference (avg): 2 ms"), Drill(1))


def test_perf_test_rounds_a_short_first_call_away():
    text = "First inference time cost: 1 ms\nAverage inference time cost: 1 ms\n"
    text += "Total inference run time: 0.001 s\nstretch: 0.001 s"
    assert "whole milliseconds" in read_calls(said(text), Drill(1)).no_first_call


def test_each_program_gives_what_it_can_on_a_phone(lab, cli):
    write(Path("tools/benchmark_model"), BENCHMARK_MODEL, 0o755)
    write(Path("tools/onnxruntime_perf_test"), PERF_TEST, 0o755)
    lab.add_phone(tools=str(Path("tools").absolute()))
    asked = ["--runtime=litert", "--runtime=onnxruntime", "--metric=load,tail,sustained"]
    run = cli.sweep(tflite_model(), onnx_model(), *SIMULATED, *asked, "--sustain=1s")
    results = {each["runtime"]: each for each in run.results if each["status"] == "ok"}
    litert, onnxruntime = (
        {name: interval["median"] for name, interval in results[runtime]["metrics"].items()}
        for runtime in ("litert", "onnxruntime")
    )
    assert min(litert["load_ns"], onnxruntime["load_ns"]) > 0.19e9
    assert (litert["first_call_ns"], litert["sustained_ns"]) == pytest.approx((5e6, 8e6))
    assert "No p99 or p90: benchmark_model does not tell single calls" in results["litert"]["notes"]
    assert onnxruntime["first_call_ns"] == pytest.approx(40.5e6)
    assert (onnxruntime["p90_ns"], onnxruntime["p99_ns"]) == pytest.approx((2e6, 20e6))
