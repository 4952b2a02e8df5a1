import re
import sys
from pathlib import Path

import pytest

from ireebench_async.testbed.phone import write
from tests.helpers import ARM_PHONE, WHEEL_TOOLS, elementwise, fetch_arm_wheel, phone_with

DELAY = "\tmovq $30000000, %r11\n1:\tdecq %r11\n\tjnz 1b\n"
BRIEF = ["--min-time=5ms", "--repetitions=1"]


def extract(cli):
    run = cli(
        "kernel",
        "extract",
        elementwise("f"),
        "--out=k",
        "--driver=local-sync",
        *cli.devices,
        "--json",
    )
    assert [dispatch["share"] for dispatch in run.json["dispatches"]] == [
        1
    ] and "f_dispatch_0" in Path("k/index.md").read_text()
    (assembly,) = Path("k").glob("*.s")
    return assembly


def add_delay(assembly):
    """Returns the loop's first line."""
    text = assembly.read_text()
    start = re.search(r"(?m)^f_dispatch_0\w*:\n", text).end()
    assembly.write_text(text[:start] + DELAY + text[start:])
    return text[:start].count("\n") + 2


def test_one_changed_instruction_changes_the_outputs_and_edits_are_never_lost(cli):
    assembly = extract(cli)
    assert cli("kernel", "run", "k", "--launches=1", "--json").json["outputs_match"]
    edited = re.sub(r"addps", "subps", assembly.read_text(), count=1)
    assembly.write_bytes(edited.replace("\n", "\r\n").encode("utf-8-sig"))
    assert (
        cli("kernel", "run", "k", "--launches=1", "--json", status=1).json["outputs_match"] is False
    )
    assert "has been edited" in cli("kernel", "extract", "f.mlir", "--out=k", status=2).stderr
    assembly.write_text(edited.replace("subps", "bogus"))
    assert (
        f"f.s:{edited[: edited.index('subps')].count(chr(10)) + 1}: "
        in cli("kernel", "run", "k", status=2).stderr
    )
    assembly.write_text(re.sub(r".*subps.*", "ud2", edited))
    assert "SIGILL" in cli("kernel", "run", "k", "--json", status=1).json["error"]


@pytest.mark.parametrize("where", ["local", "ssh"])
def test_a_delay_loop_is_slower_with_matching_outputs_and_perf_finds_it(lab, cli, needs, where):
    needs("perf")
    if where == "ssh":
        # As root, since many kernels keep perf from other users.
        lab.add_host(
            user="root",
            workdir="/tmp/w",
            mounts="sed 's/^root:[^:]*:/root:*:/' /etc/passwd >/tmp/p; mount --bind /tmp/p /etc/passwd",
        )
    line = add_delay(extract(cli))
    found = cli("kernel", "run", "k", *BRIEF, "--json", status=3).json
    assert (found["outputs_match"], found["verdict"]) == (True, "slower") and found["ratio"][
        "low"
    ] > 1
    hottest = cli("kernel", "profile", "k", "--json").json["functions"][0]
    assert hottest["name"].startswith("f_dispatch_0")
    assert (
        sum(each["share"] for each in hottest["instructions"] if each["line"] in (line, line + 1))
        > 0.7
    )


def test_llvms_tools_do_where_binutils_are_missing(cli, needs, monkeypatch):
    needs("llvm-mc", "llvm-objdump", "perf")
    Path("bin").mkdir()
    for program in Path("/usr/bin").iterdir():
        if not re.fullmatch(r"(.*-gnu-)?(as|objdump)", program.name):
            Path("bin", program.name).symlink_to(program)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()))
    line = add_delay(assembly := extract(cli))
    assert cli("kernel", "run", "k", "--launches=1", *BRIEF, "--json").json["outputs_match"]
    hottest = cli("kernel", "profile", "k", "--json").json["functions"][0]
    assert (
        sum(each["share"] for each in hottest["instructions"] if each["line"] in (line, line + 1))
        > 0.7
    )
    assembly.write_text(assembly.read_text().replace("decq %r11", "bogus"))
    assert f"f.s:{line}: " in cli("kernel", "run", "k", status=2).stderr


def test_arm_assembly_under_qemu(lab, cli, needs, online):
    needs("qemu-aarch64", "aarch64-linux-gnu-as")
    fetch_arm_wheel(online)
    lab.add_phone(phone_with(**ARM_PHONE))
    assembly = extract(cli)
    assert cli("kernel", "run", "k", "--launches=1", *BRIEF, "--json").json["outputs_match"]
    assembly.write_text(assembly.read_text().replace("fadd", "fsub", 1))
    assert not cli("kernel", "run", "k", "--launches=1", *BRIEF, "--json", status=1).json[
        "outputs_match"
    ]
    assert (
        "Install binutils-aarch64-linux-gnu"
        in cli("kernel", "run", "k", status=2, prefix=["env", "PATH=/nowhere"]).stderr
    )


def test_simpleperf_and_vtune_against_stand_ins(lab, cli):
    simpleperf = 'case $1 in record) echo data >$5; shift 5; exec "$@";; *) echo "90.0%  9  0x10  f_dispatch_0"; echo "10.0%  1  0x20  memcpy";; esac'
    vtune = 'case $1 in -collect) mkdir $4; shift 5; exec "$@";; *) echo "Function,CPU Time"; echo "f_dispatch_0,0.75"; echo "other,0.25";; esac'
    lab.add_phone(
        phone_with(scripts={"simpleperf": simpleperf, "amplxe-cl": vtune}), tools=WHEEL_TOOLS
    )
    extract(cli)
    for flags, share in (([], 0.9), (["--profiler=vtune"], 0.75)):
        assert (
            cli("kernel", "profile", "k", "--seconds=0.01", "--json", *flags).json["functions"][0][
                "share"
            ]
            == share
        )
    assert (
        "perf is not installed" in cli("kernel", "profile", "k", "--profiler=perf", status=1).stderr
    )


OPERATOR = r"""#include <cstdio>
#include <cstdlib>
#include "answer.h"
extern "C" void fake_main() {
  if (getenv("CRASH")) abort();
  for (volatile long i = 0; i < 300000000; i = i + 1) {}
  printf("Enter fake_main entry.\nanswer %d\n", ANSWER);
}
"""


def test_a_jittor_operator(cli, needs, monkeypatch):
    needs("g++", "perf")
    folder = Path("my-gpu dir").absolute()
    write(folder / "include/answer.h", "#define ANSWER 4242")
    write(folder / "x_op.cc", OPERATOR)
    write(
        folder / "asm_tuner.py",
        "import os, sys\nopen('x_op.s', 'w').write('overwritten')\nos.execvp('g++', ['g++', *sys.argv[2:]])",
    )
    command = f'{sys.executable} "{folder}/asm_tuner.py" --cc_path="g++" "{folder}/x_op.cc" -g -O2 -fPIC -I"{folder}/include" -l:"libm".so.6 -shared -o "{folder}/x_op.so"'
    write(folder / "x_op.so.key", f"{command}\n# {folder}/x_op.cc: 123\n")
    monkeypatch.chdir(folder)

    def jittor(name, **options):
        return cli("kernel", "jittor", "x_op.cc", name, **options)

    assert (
        "asm_tuner.py" in jittor("cc_to_so").stderr
        and Path("x_op.so.key").read_text() == command + "\n"
    )
    assert "answer 4242" in jittor("run_so").stdout
    jittor("cc_to_s")
    Path("x_op.s").write_text(edited := Path("x_op.s").read_text().replace("4242", "777"))
    jittor("s_to_so")
    assert "answer 777" in jittor("run_so").stdout and "fake_main" in jittor("perf_so").stdout
    jittor("cc_to_so")
    assert edited in [path.read_text() for path in folder.glob("*.kept.s")]
    assert (
        "not installed" in jittor("vtune_so", status=1).stderr
        and "invalid choice" in jittor("fly", status=2).stderr
    )
    assert "does not exist" in cli("kernel", "jittor", "nodot", "run_so", status=2).stderr
    monkeypatch.setenv("CRASH", "1")
    assert "SIGABRT" in jittor("run_so", status=1).stderr
