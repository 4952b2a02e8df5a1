"""Pools and lanes: no failure is hidden, and nothing waits that could be working."""

from pathlib import Path

import pytest

from ireebench_async.artifacts.toolchain import compiler_folder
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.support.quiet import SHARED_FOLDER
from ireebench_async.testbed.phone import write
from tests.helpers import (
    NVIDIA_SMI,
    SIMULATED,
    STAND_IN,
    WHEEL_TOOLS,
    elementwise,
    modules,
    tools_with,
)


def add_host_with_three_gpus(lab, tools=STAND_IN):
    host = lab.add_host(tools=tools, env={"PATH": "/home/lab/bin:/usr/bin:/bin"})
    write(host.root / "bin/nvidia-smi", NVIDIA_SMI, 0o755)
    (host.root / "tmp/busy").touch()
    return host


def build_whose_compiler_first_runs(script):
    compiler = (
        f'[ "$1" = --version ] || {{ {script}; }}\nexec {compiler_folder()}/iree-compile "$@"'
    )
    write(Path("build/iree-compile"), f"#!/bin/sh\n{compiler}\n", 0o755)
    return "--iree-build=build"


def wait_for(path):
    """Shell that waits for a file, and fails after half a minute."""
    return f"n=0; until [ -e {path} ]; do n=$((n + 1)); [ $n -lt 300 ] || exit 9; sleep 0.1; done"


def test_a_busy_twin_does_not_turn_a_compile_failure_into_a_skip(lab, cli):
    for _ in range(2):
        lab.add_phone(tools=STAND_IN, pool="twins")
    cli("reserve", *cli.devices, "--device=phone2")
    Path("broken.mlir").write_text("func.func @f( {")
    run = cli.sweep(*modules(hold_ms=3000), "broken.mlir", *SIMULATED, "--skip-busy", status=1)
    outcomes = {result["model"]: (result["status"], result["cause"]) for result in run.results}
    assert outcomes == {"m0": ("ok", None), "broken": ("failed", "compile")}


def test_an_idle_gpu_takes_a_late_module_while_another_is_still_measuring(lab, cli, own_cache):
    # GPU 0 cannot finish the early model until GPU 1 has started the late one.
    tools = tools_with(
        f"""case "$CUDA_VISIBLE_DEVICES $*" in
        GPU-a0*function=early*) {wait_for("/tmp/late-started")};;
        GPU-a1*function=early*) touch /tmp/early-ran;;
        GPU-a1*function=late*) touch /tmp/late-started;;
        esac"""
    )
    host = add_host_with_three_gpus(lab, tools)
    slow_for_late = (
        f"case $1 in *late.mlir) {wait_for(host.root / 'tmp/early-ran')}; sleep 1;; esac"
    )
    build = build_whose_compiler_first_runs(slow_for_late)
    run = cli.sweep(elementwise("early"), elementwise("late"), "--driver=gpu", build, *SIMULATED)
    assert [result["status"] for result in run.results] == ["ok"] * 6


def test_many_gpus_do_not_make_compiles_take_turns(lab, cli, own_cache, tmp_path):
    if Workshop().jobs < 2:
        pytest.skip("this machine compiles one module at a time")
    add_host_with_three_gpus(lab)
    # Neither compile ends until both have begun.
    both = f"{wait_for(tmp_path / 'one.mlir.begun')}; {wait_for(tmp_path / 'two.mlir.begun')}"
    build = build_whose_compiler_first_runs(f'touch "$1.begun"; {both}')
    run = cli.sweep(elementwise("one"), elementwise("two"), "--driver=gpu", build, *SIMULATED)
    assert [result["status"] for result in run.results] == ["ok"] * 6


def test_a_dispatch_table_is_timed_under_the_same_lock_as_the_timings(cli, tmp_path):
    log = tmp_path / "locks"
    tools = tools_with(
        f"""flock -n -x {SHARED_FOLDER}/measuring.lock true && state=free || state=held
        case $* in *dispatch_statistics*) kind=table;; *) kind=timing;; esac
        echo $kind $state >>{log}""",
        real=WHEEL_TOOLS,
    )
    with open("devices.toml", "a") as file:
        file.write(f'tools = "{tools}"\n')
    run = cli.sweep(elementwise("f"), "--driver=local-sync", "--dispatches", *SIMULATED)
    assert run.result["dispatches"]
    assert log.read_text().splitlines() == ["timing held", "table held"]


def test_logs_tie_round_trips_and_cache_misses_to_the_run_the_device_and_the_case(cli, own_cache):
    run = cli.sweep(elementwise("f"), "--driver=local-sync", *SIMULATED)
    lines = (run.folder / "logs/local.log").read_text().splitlines()
    run_id = run.events("run_started")[0]["run"]
    context = [f"run='{run_id}'", "device='local'", f"case='{run.result['case']}'"]
    for event in ("round trip", "cache miss"):
        assert any(all(word in line for word in [event, *context]) for line in lines), event
