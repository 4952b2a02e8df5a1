"""Ordinary sweeps: real IREE on every transport, sampling, heat and streaming."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import anyio

from ireebench_async.artifacts.sources import fetch
from ireebench_async.artifacts.toolchain import compiler_folder
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.support import quiet
from ireebench_async.testbed.devices import wait_until
from ireebench_async.testbed.phone import write
from tests.helpers import (
    CPUFREQ,
    MATMUL,
    QUICK,
    SIMULATED,
    STAND_IN,
    WHEEL_TOOLS,
    assert_left_clean,
    elementwise,
    modules,
    phone_with,
    tools_with,
    web_server,
)

HOT = "sys/class/thermal/thermal_zone0/temp"


def test_real_timings_from_phones_and_hosts_with_one_compile(lab, cli, own_cache):
    phones = [lab.add_phone(tools=WHEEL_TOOLS) for _ in range(2)]
    lab.add_host()
    lab.add_host(mounts="[ ! -e /usr/bin/time ] || mount --bind /dev/null /usr/bin/time")
    run = cli.sweep(MATMUL, *QUICK, "--launches=2", "--jsonl")
    assert [json.loads(line) for line in run.stdout.splitlines()] == run.results
    assert sorted(result["device"] for result in run.results) == sorted(lab.machines)
    for result in run.results:
        latency = result["latency_ns"]
        assert 0 < latency["low"] <= latency["median"] <= latency["high"]
        assert result["cpu_time_ns"] > 0
        assert result["verified"]
        assert result["allocator"]["device"]["peak"] >= 256 * 256 * 4
        assert 2e6 < result["peak_memory_bytes"] < 2e8
        assert result["case"] in (run.folder / "logs" / f"{result['device']}.log").read_text()
    assert run.stderr.count("compiling matmul for x86_64") == 1
    assert set((phones[0].root / "data/taskset.log").read_text().split()) == {"c0"}
    assert_left_clean(lab)


def test_devices_run_at_the_same_time(lab, cli):
    tools = tools_with(
        "touch /tmp/here /data/local/tmp/here 2>/dev/null\n"
        "until [ -e /tmp/go ] || [ -e /data/go ]; do sleep 0.1; done"
    )
    phone, host = lab.add_phone(tools=tools), lab.add_host(tools=tools)
    run = cli.start(*modules(), *SIMULATED)
    wait_until(
        lambda: (phone.root / "data/local/tmp/here").exists() and (host.root / "tmp/here").exists(),
        "both at once",
    )
    (phone.root / "data/go").touch()
    assert run.until("case_finished").result["device"] == "phone1"
    (host.root / "tmp/go").touch()
    assert len(run.wait().results) == 2


def test_irees_workers_stay_inside_the_mask(lab, cli):
    watch = """
    "$real" "$@" &
    while grep -h Cpus_allowed_list /proc/$!/task/*/status >/tmp/now 2>/dev/null; do
      [ $(wc -l </tmp/now) -lt 2 ] || cat /tmp/now >>/tmp/masks
      sleep 0.05
    done
    wait $!; exit"""
    host = lab.add_host(tools=tools_with(watch, real=WHEEL_TOOLS))
    cli.sweep(MATMUL, *SIMULATED, "--min-time=0.5", "--cores=0")
    assert {line.split()[1] for line in (host.root / "tmp/masks").read_text().splitlines()} == {"0"}


def test_sampling_stops_when_precise_or_flags_noise(lab, cli):
    lab.add_phone(tools=STAND_IN)
    run = cli.sweep(
        *modules(prefix="steady"),
        *modules(prefix="wild", noise_percent=20),
        "--no-verify",
        "--case-budget=1",
    )
    steady, wild = sorted(run.results, key=lambda result: result["model"])
    assert not steady["noisy"]
    assert len(steady["launches"]) in (6, 7)
    assert steady["confidence"] == 0.95
    assert wild["noisy"]
    assert "noisy" in run.stdout
    launch = steady["launches"][0]
    assert launch["before"]["temperature"] == 31
    assert launch["after"]["cpu_khz"] == 2802000
    assert launch["after"]["battery"] == 100


def test_a_launch_waits_for_the_sensors_with_a_deadline(lab, cli):
    phone = lab.add_phone(phone_with({f"/{HOT}": "80000\n"}), tools=STAND_IN)
    flags = [*modules(), "--launches=1", "--no-verify"]
    assert "80 C" in cli.sweep(*flags, "--settle-timeout=0.2", status=1).result["error"]
    assert "problem" in [
        finding["status"] for finding in cli("doctor", *cli.devices, "--json", status=1).json
    ]
    run = cli.start(*flags).until("device_state", state="cooling")
    assert not run.events("launched")
    (phone.root / HOT).write_text("35000\n")
    assert run.wait().result["launches"][0]["waited_seconds"] > 0


def test_throttled_launches_are_marked_repeated_and_left_out(lab, cli):
    cap = f"/{CPUFREQ}/policy6/scaling_max_freq"
    script = f"""echo >>../../count
    case $(wc -l <../../count) in
    2) su root sh -c "echo 900000 >{cap}";;
    3) su root sh -c "echo 2802000 >{cap}";;
    esac"""
    lab.add_phone(tools=tools_with(script))
    run = cli.sweep(*modules(), *SIMULATED, "--launches=3")
    assert ["throttled" in launch for launch in run.result["launches"]] == [
        False,
        True,
        True,
        False,
        False,
    ]
    assert "2 throttled left out" in run.stdout


async def test_compiling_and_measuring_exclude_each_other():
    inside = []
    overlaps = []

    async def use(kind):
        for _ in range(3):
            async with quiet.working() if kind == "work" else quiet.measuring(lambda _: None):
                inside.append(kind)
                await anyio.sleep(0.03)
                overlaps.append(set(inside))
                inside.remove(kind)

    async with anyio.create_task_group() as group:
        for kind in ("work", "measure") * 2:
            group.start_soon(use, kind)
    assert len(overlaps) == 12
    assert all(len(kinds) == 1 for kinds in overlaps)


def test_this_machine_is_not_measured_while_the_compiler_runs(lab, cli, tmp_path, own_cache):
    log = f">>{tmp_path}/order"
    write(
        Path("b/iree-compile"),
        f'#!/bin/sh\n[ "$1" = --version ] && exit\n'
        f'echo c {log}; {compiler_folder()}/iree-compile "$@"; echo C {log}\n',
        0o755,
    )
    tools_with(f'echo m {log}; "$real" "$@"; echo M {log}; exit', folder="b")
    cli.sweep(*(elementwise(f"f{n}") for n in range(5)), "--iree-build=b", *SIMULATED)
    order = "".join(Path("order").read_text().split())
    assert order.count("mM") == 5
    assert all(
        order[:at].count("c") == order[:at].count("C")
        for at, step in enumerate(order)
        if step == "m"
    )


async def test_a_download_waits_for_a_local_timing(tmp_path, own_cache):
    Path("m.mlir").write_text("module {}")
    with web_server(tmp_path) as url:
        async with quiet.measuring(lambda _: None):
            download = asyncio.create_task(fetch(Workshop(), f"{url}/m.mlir"))
            assert not (await asyncio.wait([download], timeout=1))[0]
        assert (await download).read_text() == "module {}"


def test_tail_follows_filters_and_ends_with_the_sweep(lab, cli):
    tools = tools_with("echo tool speaking >&2; until [ -e /data/go ]; do sleep 0.1; done")
    phones = [lab.add_phone(tools=tools) for _ in range(2)]
    (phones[0].root / "data/logcat").write_text("E/thermal: warm\n")
    run = cli.start(*modules(), *SIMULATED)
    tail = cli.spawn(
        "tail", run.until("output", 2).folder, "--device=phone1", "--output", "--logcat"
    )
    wait_until(
        lambda: "tool speaking" in tail.stdout and "E/thermal" in tail.stdout, "tail's output"
    )
    for phone in phones:
        (phone.root / "data/go").touch()
    assert "1 launch" in tail.wait().stdout
    assert "phone2" not in tail.stdout
    assert cli("tail", run.wait().folder, "--level=error").stdout == ""


def test_a_terminal_gets_a_live_table(lab, cli, monkeypatch):
    lab.add_phone(tools=STAND_IN)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "140")
    argv = [
        sys.executable,
        "-m",
        "ireebench_async",
        *map(str, [*modules(3, hold_ms=1200), *SIMULATED, *cli.devices]),
    ]
    shown = subprocess.run(
        [sys.executable, "-c", f"import pty; pty.spawn({argv})"],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
    ).stdout
    assert "time left" in shown
    assert "1/3" in shown
    assert "3 ok" in shown
