"""Real Tracy captures. Traced programs broadcast, so each test asks for the lab's own network."""

import socket
import sys
import tarfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ireebench_async.runtime.iree.tracy import capture_slots
from ireebench_async.runtime.iree.tracy_file import flaw_in
from ireebench_async.testbed.devices import wait_until
from ireebench_async.testbed.install import sh
from ireebench_async.testbed.phone import write
from tests.helpers import (
    MATMUL,
    QUICK,
    SIMULATED,
    TRACED_TOOLS,
    WHEEL_TOOLS,
    assert_left_clean,
    elementwise,
    tools_with,
)
from tests.traces import trace_bytes

CAPTURE = f"{TRACED_TOOLS}/iree-tracy-capture"


def capture_tool(script):
    write(Path("capture"), f"#!/bin/sh\n{script}\n", 0o755)
    return "--capture-tool=./capture"


def test_four_devices_at_once_each_get_their_own_trace(lab, cli, tmp_path):
    lab.add_phone(tools=WHEEL_TOOLS, traced_tools=TRACED_TOOLS)
    lab.add_phone()
    lab.add_host()
    lab.add_host()
    foreign = lab.adb(
        "-s", lab.machines["phone1"].entry["serial"], "forward", "tcp:0", "tcp:8086"
    ).strip()
    Path("s.toml").write_text(
        "".join(
            f'[[models]]\nsource = "{elementwise(f"on_{n}")}"\ndevices = "{n}"\n'
            for n in lab.machines
        )
    )
    together = f"""touch {tmp_path}/at.$5
    until [ $(ls {tmp_path}/at.* | wc -l) -ge 4 ]; do sleep 0.05; done
    exec {CAPTURE} "$@"
    """
    run = cli.sweep(
        "s.toml", *QUICK, "--trace", "--capture-tarball=traces.tgz", capture_tool(together)
    )
    for result in run.results:
        content = trace_bytes(run.folder / result["trace"])
        assert [name for name in lab.machines if f"on_{name}_dispatch_0".encode() in content] == [
            result["device"]
        ]
        assert len(result["launches"]) == 1
        assert (run.folder / result["trace"]).stat().st_size < 2e6
    with tarfile.open("traces.tgz") as archive:
        assert sorted(archive.getnames()) == sorted(result["trace"] for result in run.results)
        assert len(run.results) == 4
    lab.adb(
        "-s", lab.machines["phone1"].entry["serial"], "forward", "--remove", f"tcp:{foreign}"
    )  # fails if it is gone
    assert_left_clean(lab)


def test_locally_by_pattern_past_a_stranger_on_the_port(lab, cli):
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        ports = f"iter([{stranger.getsockname()[1]}, 21999]).__next__"
        code = (
            "import sys; from ireebench_async.runtime.iree import tracy\n"
            "from ireebench_async.cli.main import main\n"
            f"tracy.choose_port = {ports}; sys.exit(main(sys.argv[4:]))"
        )
        run = cli.sweep(
            MATMUL,
            elementwise("other"),
            *QUICK,
            "--trace-only=mat*",
            prefix=[sys.executable, "-c", code],
        )
        stranger.setblocking(False)
        with pytest.raises(BlockingIOError):
            stranger.accept()
    traces = {result["model"]: result["trace"] for result in run.results}
    assert traces["other"] is None
    assert b"matmul_dispatch_0" in trace_bytes(run.folder / traces["matmul"])


KEEPS_A_LIBRARY = 'touch "$IREE_PRESERVE_DYLIB_TEMP_FILES/kept.so"; '
FAULTS = {
    "fails early": ('exec "$real" "$@" --function=missing', None, "no function `missing`"),
    "never starts": ("sleep 301", None, "did not start its benchmark"),
    "never exits": ('"$real" "$@"; sleep 301', None, "did not exit after the capture"),
    "dies in mid-capture": (
        '"$real" "$@" --benchmark_min_time=60s & sleep 2; kill -KILL $!; wait $!; exit',
        None,
        "SIGKILL",
    ),
    "capture crashes": ("", 'printf "tr\\375P" >"$7"; kill -ABRT $$', "SIGABRT"),
    "capture never connects": ("", "sleep 301", "within 6 s"),
    "capture stalls": ("", f'{CAPTURE} "$@"; sleep 301', "the capture did not finish"),
}


def assert_only_the_timing_is_left(lab, run, reason):
    result = run.results[0]
    assert result["status"] == "ok"
    assert result["trace"] is None
    assert reason in result["trace_error"]
    assert not [path for path in run.folder.glob("traces/**/*") if path.is_file()]
    assert not list(lab.root.glob("*/data/local/tmp/**/kept.so"))
    assert_left_clean(lab)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failed_capture_keeps_the_timing_and_leaves_nothing(lab, cli, fault):
    tool, capture, reason = FAULTS[fault]
    flags = [capture_tool(capture)] if capture else []
    lab.add_phone(
        tools=WHEEL_TOOLS, traced_tools=tools_with(KEEPS_A_LIBRARY + tool, real=TRACED_TOOLS)
    )
    run = cli.sweep(
        MATMUL,
        *SIMULATED,
        "--trace",
        "--trace-timeout=6",
        *flags,
        status=1,
    )
    assert_only_the_timing_is_left(lab, run, reason)


def test_a_device_lost_in_mid_capture(lab, cli):
    phone = lab.add_phone(
        tools=WHEEL_TOOLS, traced_tools=tools_with(KEEPS_A_LIBRARY, real=TRACED_TOOLS)
    )
    run = cli.start(
        MATMUL, *SIMULATED, "--trace", capture_tool(f"touch {Path.cwd()}/capturing; sleep 301")
    )
    wait_until(Path("capturing").exists, "the capture")
    phone.reboot()
    assert_only_the_timing_is_left(lab, run.wait(1), "lost")


def test_a_killed_controllers_forward_is_removed_at_the_next_contact(lab, cli):
    lab.add_phone(tools=WHEEL_TOOLS, traced_tools=TRACED_TOOLS)
    run = cli.start(MATMUL, *SIMULATED, "--trace", capture_tool("sleep 301"))
    wait_until(lambda: lab.adb("forward", "--list").strip(), "the forward")
    run.process.kill()
    run.wait(-9)
    cli("clean", *cli.devices)
    assert_left_clean(lab)


def test_a_protocol_mismatch_fails_once_with_its_remedy(lab, cli, tmp_path):
    lab.add_host()
    tool = capture_tool(
        f"echo >>{tmp_path}/tries; echo 'The client uses incompatible protocol version.'; exit 1"
    )
    run = cli.sweep(MATMUL, elementwise("other"), *SIMULATED, "--trace", tool, status=1)
    assert_only_the_timing_is_left(lab, run, "from the same IREE build")
    assert Path("tries").read_text() == "\n"
    assert run.stderr.count("protocol version") == 1


def test_captures_are_bounded_by_memory():
    assert [capture_slots(gigabytes << 30) for gigabytes in (1, 8, 64)] == [1, 4, 32]


def test_dispatch_tables_on_the_cpu_and_on_vulkan_over_ssh(lab, cli, needs):
    needs("/usr/share/vulkan/icd.d/lvp_icd.x86_64.json")
    lab.add_host()
    run = cli.sweep(MATMUL, *QUICK, "--dispatches", "--driver=local-task", "--driver=vulkan")
    assert len(run.results) == 2
    assert "Where the time went" in run.stdout
    assert "software GPU" in run.stdout
    for result in run.results:
        (dispatch,) = result["dispatches"]
        assert result["verified"]
        assert "matmul_256x256x256" in dispatch["name"]
        assert (dispatch["calls"], dispatch["share"]) == (1, 1)
        assert dispatch["time_ns"] > 1000


def test_a_trace_that_a_full_disk_cut_short_is_no_trace(lab, cli):
    lab.add_phone(tools=WHEEL_TOOLS, traced_tools=TRACED_TOOLS)
    traces = lab.root / "run/traces"
    traces.mkdir(parents=True)
    sh("mount", "-t", "tmpfs", "-o", "size=8k", "none", traces)
    flags = [elementwise("f"), *SIMULATED, "--trace", *cli.devices, "--out", traces.parent]
    result = cli(*flags, folder=traces.parent, status=1).result
    sh("umount", traces)
    assert (result["status"], result["trace"]) == ("ok", None)
    assert "cut short" in result["trace_error"]


@given(st.lists(st.binary(min_size=1, max_size=9), min_size=1, max_size=4), st.data())
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_a_trace_is_whole_only_with_all_of_its_last_block(blocks, data):
    whole = b"tr\xfdP\1\4" + b"".join(len(block).to_bytes(4, "little") + block for block in blocks)
    path = Path("t.tracy")
    path.write_bytes(whole)
    assert flaw_in(path) is None
    path.write_bytes(whole[: -data.draw(st.integers(1, len(blocks[-1]) + 3))])
    assert "cut short" in flaw_in(path)
