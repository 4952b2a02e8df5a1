import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.errors import CaseError
from ireebench_async.kernel import profilers
from ireebench_async.kernel.binutils import Disassembled
from ireebench_async.kernel.profilers import (
    PROFILERS,
    HotFunction,
    Instruction,
    Place,
    annotate,
    check_recording,
    listing,
    parse_samples,
    profile_text,
    record_script,
)
from ireebench_async.support.process import Completed
from ireebench_async.testbed.phone import write

PERF = """\
    7f3a0000101c f_dispatch_0+0x1c
    7f3a0000101c f_dispatch_0+0x1c
    7f3a00001000 f_dispatch_0+0x0
    55d000000040 [unknown]
"""
SIMPLEPERF = """\
Cmdline: /system/bin/simpleperf record
Samples: 10

Overhead  Sample  VaddrInFile  Symbol
90.00%    9       0x101c       f_dispatch_0
10.00%    1       0x20         memcpy
"""
VTUNE = """\
vtune: Executing actions,75
Function,CPU Time,Module
f_dispatch_0,0.75,kernels.so
"pair<int, int>",2,libc.so
"""
# Each runs the command that follows its own arguments, or prints a report.
STAND_INS = {
    "perf": 'case $1 in record) shift 10; exec "$@";; script) echo report;; esac',
    "simpleperf": 'case $1 in record) shift 5; exec "$@";; report) echo report;; esac',
    "vtune": 'case $1 in -collect) mkdir "$4"; shift 5; exec "$@";; -report) echo report;; esac',
}


def function_with(*shares):
    code = [Instruction(line, f"op{line}", share) for line, share in enumerate(shares, 1)]
    return HotFunction("f", sum(shares), tuple(code))


def record(profiler, argv, *, installed=True):
    """With nothing on PATH but the stand-in and what the scripts themselves need."""
    programs = Path("bin").absolute()
    programs.mkdir()
    for name in ("grep", "mkdir", "tar", "gzip"):
        (programs / name).symlink_to(shutil.which(name))
    if installed:
        write(programs / profiler, f"#!/bin/sh\n{STAND_INS[profiler]}\n", 0o755)
    Path("my folder").mkdir()
    command = ["/bin/sh", "-c", record_script(profiler, argv, "my folder")]
    done = subprocess.run(command, env={"PATH": str(programs)}, capture_output=True)
    return Completed(done.returncode, done.stdout, done.stderr)


def test_perf_gives_a_line_for_each_sample():
    assert parse_samples("perf", PERF) == {
        Place("f_dispatch_0", offset=0x1C): 2,
        Place("f_dispatch_0", offset=0): 1,
        Place("[unknown]"): 1,
    }


def test_simpleperf_gives_a_count_for_each_address():
    assert parse_samples("simpleperf", SIMPLEPERF) == {
        Place("f_dispatch_0", address=0x101C): 9,
        Place("memcpy", address=0x20): 1,
    }


def test_vtune_gives_a_time_for_each_function():
    expected = {Place("f_dispatch_0"): 0.75, Place("pair<int, int>"): 2}
    assert parse_samples("vtune", VTUNE) == expected


def test_vtunes_rows_for_one_name_in_several_modules_add_up():
    samples = parse_samples("vtune", f"{VTUNE}f_dispatch_0,0.25,other.so\n")
    assert samples[Place("f_dispatch_0")] == 1


@given(st.lists(st.builds(Place, st.sampled_from(["f", "add", "a b+c"]), st.integers(0, 40))))
def test_every_sample_of_perf_is_counted_at_its_place(places):
    text = "".join(f"  7f00 {place.symbol}+{place.offset:#x}\n" for place in places)
    assert parse_samples("perf", text) == Counter(places)


@pytest.mark.parametrize("profiler", PROFILERS)
def test_a_recording_runs_the_command_with_its_arguments_as_they_are(profiler):
    arguments = ["two words", "it's $HOME", "a\n  # b"]
    done = record(profiler, ["/bin/sh", "-c", 'printf "%s|" "$@"', "sh", *arguments])
    check_recording(profiler, done)
    assert done.text.split("|") == [*arguments, ""]
    assert Path("my folder", profilers.SAMPLES).read_text() == "report\n"


@pytest.mark.parametrize("profiler", PROFILERS)
def test_a_failed_recording_gives_its_status_and_no_report(profiler):
    with pytest.raises(CaseError, match=f"^{profiler} exited with status 7$"):
        check_recording(profiler, record(profiler, ["/bin/sh", "-c", "exit 7"]))
    assert not Path("my folder", profilers.SAMPLES).exists()


@pytest.mark.parametrize("profiler", PROFILERS)
def test_a_missing_profiler_is_named(profiler):
    with pytest.raises(CaseError, match=f"^{profiler} is not installed there"):
        check_recording(profiler, record(profiler, ["true"], installed=False))


def test_a_kernel_that_keeps_perf_from_users_gets_a_hint():
    done = Completed(255, b"", b"Error: see /proc/sys/kernel/perf_event_paranoid")
    with pytest.raises(CaseError, match="to 2 or less"):
        check_recording("perf", done)


async def test_samples_land_on_their_instructions_by_offset_or_by_address(monkeypatch):
    async def disassemble(library, symbol, arch):
        return [Disassembled(0x1000, 7, "load"), Disassembled(0x1004, 8, "add")]

    monkeypatch.setattr(profilers, "disassemble", disassemble)
    samples = {Place("memcpy"): 2, Place("f", offset=4): 5, Place("f", address=0x1000): 3}
    assert await annotate(samples, Path("kernels.so"), "x86_64") == [
        HotFunction("f", 0.8, (Instruction(7, "load", 0.3), Instruction(8, "add", 0.5))),
        HotFunction("memcpy", 0.2),
    ]


async def test_no_samples_are_an_error():
    with pytest.raises(CaseError, match="took no samples"):
        await annotate({}, Path("kernels.so"), "x86_64")


def test_a_listing_has_the_hot_instructions_with_their_neighbours():
    function = function_with(0, 0.01, 0, 0.5, 0, 0, 0)
    assert listing(function, least=0.1).splitlines() == [
        " 51.0%  f",
        "          ...",
        "               3  op3",
        "   50.0%       4  op4",
        "               5  op5",
    ]
    assert len(listing(function).splitlines()) == 1 + 7


def test_a_profile_shows_the_twelve_hottest_instructions():
    shares = []
    for thousandths in range(1, 15):
        shares += [thousandths / 1000, 0, 0]
    text = profile_text([function_with(*shares), HotFunction("memcpy", 0.05)])
    functions, instructions = text.split("\n\n")
    assert functions == "Hottest functions\n 10.5%  f\n  5.0%  memcpy"
    assert " 0.3% " in instructions
    assert " 0.2% " not in instructions
