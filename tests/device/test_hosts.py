"""Hosts that are not like ours: two sockets, other C libraries, BusyBox, and many kinds of GPU."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.artifacts.toolchain import compiler_folder
from ireebench_async.core.hardware import Cpu, Node
from ireebench_async.device.cores import refusal
from ireebench_async.hardware.amd import gfx_name
from ireebench_async.hardware.cpu import CPU_ROOT, NODE_ROOT, read_cpu
from ireebench_async.suite.placement import choose_cpus, cpus_near_gpus, default_cores
from ireebench_async.testbed.phone import write
from tests import samples
from tests.device.test_gpus import WILLING_SUDO, host_with
from tests.helpers import (
    MATMUL,
    NVIDIA_SMI,
    QUICK,
    SIMULATED,
    UNTIL_SAMPLED,
    elementwise,
    modules,
    tools_with,
)

ON_CUDA = [*SIMULATED, "--driver=cuda"]
REPEATS = "--iree-hal-benchmark-dispatch-repeat-count"


def sixteen_cores(per_socket=8, **more):
    files = {f"{CPU_ROOT}/online": "0-15"}
    for cpu in range(16):
        files[f"{CPU_ROOT}/cpu{cpu}/cpu_capacity"] = "1024"
        files[f"{CPU_ROOT}/cpu{cpu}/topology/physical_package_id"] = str(cpu // per_socket)
    return files | more


def with_sysfs(lab, files, mode=0o644):
    """Shell lines that put these in place of the top folders that they are in."""
    root = lab.root / f"sysfs{len(lab.machines)}"  # the next host's own, since it may change them
    for path, text in files.items():
        write(root / path[1:], f"{text}\n", mode)
    folders = {"/".join(path.split("/")[:3]) for path in files}
    return "; ".join(f"mount --bind {root}{folder} {folder}" for folder in folders)


def nvidia_with(cases):
    """The usual stand-in, with these cases of its `case` first."""
    return NVIDIA_SMI.replace("case $* in\n", f"case $* in\n{cases}\n")


def rocm_smi(**cards):
    return {"rocm-smi": f"#!/bin/sh\necho '{json.dumps(cards)}'"}


# Sockets


def test_big_is_one_nodes_cores_and_all_is_the_machine():
    nodes = {f"{NODE_ROOT}/node0/cpulist": "0,2,4,6,8,10,12,14"}
    nodes[f"{NODE_ROOT}/node1/cpulist"] = "1,3,5,7,9,11,13,15"
    by_socket = read_cpu(sixteen_cores(), "x86_64", is_phone=False)
    by_node = read_cpu(sixteen_cores(**nodes), "x86_64", is_phone=False)
    assert choose_cpus(by_socket, "big", None) == (tuple(range(8, 16)), 8)
    assert choose_cpus(by_node, "big", 2) == ((13, 15), 2)
    assert choose_cpus(by_node, "all", None)[1] == 16
    assert default_cores(by_node, 12) == "all"


@pytest.mark.parametrize(("arch", "per_socket"), [("x86_64", 1), ("x86_64", 16), ("aarch64", 4)])
def test_packages_that_are_no_sockets_are_no_nodes(arch, per_socket):
    assert read_cpu(sixteen_cores(per_socket), arch, is_phone=False).nodes == ()


@given(st.lists(st.sampled_from([0, 1, -1, None]), min_size=1, max_size=8))
def test_each_gpu_has_cores_of_its_own_node_that_no_other_has(nodes):
    halves = (Node(0, tuple(range(8))), Node(1, tuple(range(8, 16))))
    lanes = cpus_near_gpus(Cpu(arch="x86_64", online=tuple(range(16)), nodes=halves), nodes)
    used = [cpu for lane in lanes for cpu in lane]
    assert len(used) == len(set(used))
    for node, lane in zip(nodes, lanes, strict=True):
        (own,) = {cpu // 8 for cpu in lane}
        assert own == node or node not in (0, 1)


def test_lanes_follow_their_cards_nodes_and_devices_shows_the_nodes(lab, cli):
    files = sixteen_cores() | {f"{CPU_ROOT}/online": "2-15"}  # ours are not among the allowed
    files |= {f"/sys/bus/pci/devices/0000:{i}a:00.0/numa_node": i % 2 for i in range(3)}
    query = """*index,name*) echo "index, name, pci.bus_id"
      for i in 0 1 2; do echo "$i, H100, 00000000:${i}A:00.0"; done;;"""
    no_allowed_list = '#!/bin/sh\n/bin/grep "$@" | /bin/grep -v Cpus_allowed'
    programs = {"nvidia-smi": nvidia_with(query), "grep": no_allowed_list}
    host_with(lab, programs, mounts=with_sysfs(lab, files))
    rows = cli(MATMUL, *cli.devices, "--driver=cuda", "--dry-run", "--json").json
    assert [row["mask"] for row in rows] == ["e0", "f000", "1c"]
    assert "node 0: 2-7; node 1: 8-15" in cli("devices", *cli.devices).stdout


def test_a_cpuset_is_told_from_a_paused_core():
    said = b"80\nCpus_allowed_list:\t0-3\n"
    in_background = refusal(said, (7,), samples.profile(cpuset="/background"))
    assert (
        str(in_background) == "CPU 7 is outside this shell's cpuset, /background. Try --cores 0-3"
    )
    assert "CPU 7 is paused" in str(refusal(said.replace(b"0-3", b"0-7"), (7,), samples.profile()))


# The C library, and BusyBox


@pytest.mark.parametrize(
    "programs",
    [
        {"getconf": "#!/bin/sh\necho glibc 2.17"},
        {"getconf": "#!/bin/sh\nexit 1", "ldd": "#!/bin/sh\necho 'musl libc (x86_64)' >&2; exit 1"},
    ],
)
def test_a_host_whose_c_library_is_too_old_gets_one_and_its_gpu_a_reason(lab, cli, programs):
    host = host_with(lab, programs | {"nvidia-smi": NVIDIA_SMI}, CUDA_VISIBLE_DEVICES="0")
    del host.entry["tools"]
    run = cli.sweep(MATMUL, *QUICK, "--driver=local-task", "--driver=cuda")
    cuda, cpu = sorted(run.results, key=lambda result: result["driver"])
    assert (cpu["verified"], cpu["flavour"]) == (True, "wheel+glibc")
    assert "its C library is too old" in cuda["error"]


def test_busyboxs_time_hides_no_signal_and_inflates_no_peak(lab, cli, needs):
    needs("busybox")
    write(lab.root / "time", '#!/bin/sh\nexec busybox time "$@"\n', 0o755)
    tools = tools_with("[ ! -e /tmp/die ] || kill -9 $$")
    with_gnu = lab.add_host(tools=tools)
    without_perl = f"mount --bind /dev/null {shutil.which('perl')}"
    for more in ("true", without_perl):
        lab.add_host(tools=tools, mounts=f"mount --bind {lab.root}/time /usr/bin/time; {more}")
    results = cli.sweep(*modules(), *SIMULATED).results
    peaks = {result["device"]: result["peak_memory_bytes"] for result in results}
    assert peaks["host2"]
    assert max(filter(None, peaks.values())) < 2.5 * peaks[with_gnu.name]
    for host in lab.machines.values():
        (host.root / "tmp/die").touch()
    results = cli.sweep(*modules(), *SIMULATED, status=1).results
    assert ["killed by SIGKILL" in result["error"] for result in results] == [True] * 3


# AMD


@pytest.mark.parametrize(
    ("printed", "name"),
    [
        ("gfx11000", "gfx1100"),
        ("gfx11001", "gfx1101"),
        ("gfx12001", "gfx1201"),
        ("gfx9012", "gfx90c"),
        ("gfx9010", "gfx90a"),
        ("gfx9008", "gfx908"),
        ("gfx1100", "gfx1100"),
        ("gfx1030", "gfx1030"),
        ("gfx942", "gfx942"),
        ("N/A", None),
    ],
)
def test_names_that_rocm_smi_misspells(printed, name):
    assert gfx_name(printed) == name


@pytest.mark.parametrize("told_by", ["Node ID", "PCI Bus"])
def test_the_card_that_is_named_is_the_one_that_runs(lab, cli, told_by):
    kfd = "/sys/class/kfd/kfd/topology/nodes"
    files = {
        f"{kfd}/0/properties": "gfx_target_version 0\nlocation_id 0",
        f"{kfd}/1/properties": "gfx_target_version 90010\nlocation_id 49920\ndomain 0",
        f"{kfd}/2/properties": "gfx_target_version 110001\nlocation_id 768\ndomain 0",
    }
    first, second = {"Node ID": "21", "PCI Bus": ["0000:03:00.0", "0000:C3:00.0"]}[told_by]
    programs = rocm_smi(
        card0={"Card Series": "Radeon", told_by: first},
        card1={"Card Series": "Instinct", told_by: second},
    )
    tools = tools_with("echo $ROCR_VISIBLE_DEVICES >/tmp/seen")
    host = host_with(lab, programs, tools, with_sysfs(lab, files), ROCR_VISIBLE_DEVICES="1")
    result = cli.sweep(elementwise("f"), *SIMULATED, "--driver=hip").result
    assert result["gpu"] == "Radeon"
    assert "--iree-rocm-target=gfx1101" in result["built_with"]["flags"]
    assert (host.root / "tmp/seen").read_text() == "1\n"


def test_a_card_that_the_compiler_does_not_know_is_a_skip_beside_one_that_it_does(lab, cli):
    old = {"Card Series": "Built-in", "GFX Version": "gfx1036"}
    host_with(lab, rocm_smi(card0=old, card1={"Card Series": "Radeon", "GFX Version": "gfx11000"}))
    run = cli.sweep(elementwise("f"), *SIMULATED, "--driver=hip")
    skipped, timed = sorted(run.results, key=lambda result: result["case"])
    assert (skipped["status"], timed["status"]) == ("skipped", "ok")
    assert "does not know Built-in's target, gfx1036. Use --driver vulkan" in skipped["error"]


def test_a_compiler_without_cuda_skips_those_cases_and_names_the_cure(lab, cli):
    # The real compiler's own words for a flag that it lacks.
    script = f"""#!/bin/bash
    set -o pipefail
    flags=("${{@/iree-cuda-target/iree-duca-target}}")
    {{ {compiler_folder()}/iree-compile "${{flags[@]}}" 2>&1 >&3 | sed s/duca/cuda/ >&2; }} 3>&1
    """
    write(Path("build/iree-compile"), script, 0o755)
    host_with(lab, {"nvidia-smi": NVIDIA_SMI}, CUDA_VISIBLE_DEVICES="0")
    run = cli.sweep(elementwise("f"), *SIMULATED, "--iree-build=build")
    cuda, cpu = sorted(run.results, key=lambda result: result["driver"])
    assert (cuda["status"], cpu["status"]) == ("skipped", "ok")
    assert "built without cuda" in cuda["error"]


# NVIDIA


def pinned_card(lab, cases, mounts=""):
    programs = {"nvidia-smi": nvidia_with(cases), "sudo": WILLING_SUDO}
    tools = tools_with(UNTIL_SAMPLED)
    return host_with(lab, programs, tools, mounts, CUDA_VISIBLE_DEVICES="0")


def test_a_lock_needs_a_reading_within_a_margin_whatever_else_is_pinned(lab, cli):
    level = "/sys/class/drm/card0/device/power_dpm_force_performance_level"
    for megahertz in (1980, 2520, 300, "[N/A]"):
        mounts = with_sysfs(lab, {level: "auto"}, mode=0o666)
        pinned_card(lab, f"*clocks.sm*) echo clocks.sm, b; echo '{megahertz}, 1';;", mounts)
    run = cli.sweep(elementwise("f"), *ON_CUDA, "--pin-gpu-freq")
    pinned = {result["device"]: result["pinned"] for result in run.results}
    assert pinned == {"host1": True, "host2": False, "host3": False, "host4": False}
    assert "the GPU clock rose to 127% of its pin" in run.stderr


def test_persistence_is_on_for_as_long_as_the_lock_or_else_there_is_no_pin(lab, cli):
    off = "*persistence_mode*) echo Disabled;;"
    willing = pinned_card(lab, off)
    pinned_card(lab, f"{off}\n*-pm*) echo Not supported; exit 3;;")
    run = cli.sweep(elementwise("f"), *ON_CUDA, "--pin-gpu-freq")
    assert {each["device"]: each["pinned"] for each in run.results} == {
        "host1": True,
        "host2": False,
    }
    assert "its persistence mode is off, and stays so: Not supported" in run.stderr
    commands = [
        line.split(" ", 2) for line in (willing.root / "tmp/smi.log").read_text().splitlines()
    ]
    changes = [words[-1] for words in commands if words[-1].startswith(("-pm", "-lgc", "-rgc"))]
    assert changes == ["-pm 1", "-lgc 1980,1980", "-rgc", "-pm 0"]


def test_an_idle_desktop_is_noted_and_one_that_starts_to_work_stops_the_case(lab, cli):
    load = '*index,utilization*) echo "index, utilization.gpu [%]"; echo "0, $(cat /tmp/load) %";;'
    for number, script in enumerate(["true", "echo 80 >/tmp/load"]):
        tools = tools_with(script, folder=f"tools{number}")
        host = host_with(lab, {"nvidia-smi": nvidia_with(load)}, tools, CUDA_VISIBLE_DEVICES="0")
        write(host.root / "tmp/load", "0", 0o666)
        (host.root / "tmp/busy").write_text("GPU-a0")
    run = cli.sweep(elementwise("f"), *ON_CUDA, "--launches=2", "--settle-timeout=0", status=1)
    idle, working = sorted(run.results, key=lambda result: result["device"])
    assert "train.py (pid 77) held the GPU, but was idle" in idle["notes"]
    assert (working["status"], working["cause"]) == ("failed", "busy")


# --batch_size


def test_a_batch_size_that_would_divide_one_calls_time_is_refused(cli):
    batch = [*QUICK, "--run-flag=--batch_size=8"]
    refused = cli.sweep(elementwise("f"), *batch, status=1).result
    assert (
        "would divide the time of one call by 8. For a batch of inputs use --dim"
        in refused["error"]
    )
    repeated = cli.sweep(elementwise("f"), *batch, f"--compile-flag={REPEATS}=8").result
    ready = cli.sweep(*modules(), *batch).result
    for result in (repeated, ready):
        assert any("has divided this time by 8" in note for note in result["notes"])
