"""`ireebench kernel`, with real assemblers and profilers."""

import re
import sys
from pathlib import Path

import pytest

from ireebench_async.testbed.phone import write
from tests.helpers import ARM_PHONE, WHEEL_TOOLS, elementwise, fetch_arm_wheel, phone_with

DELAY = "\tmovq $30000000, %r11\n1:\tdecq %r11\n\tjnz 1b\n"
BRIEF = ["--min-time=5ms", "--repetitions=1"]
UNLOCK_ROOT = "sed 's/^root:[^:]*:/root:*:/' /etc/passwd >/tmp/p; mount --bind /tmp/p /etc/passwd"
SIMPLEPERF = """
case $1 in
  record) echo data >$5; shift 5; exec "$@";;
  *) echo "90.0%  9  0x10  f_dispatch_0"; echo "10.0%  1  0x20  memcpy";;
esac
"""
VTUNE = """
case $1 in
  -collect) mkdir $4; shift 5; exec "$@";;
  *) echo "Function,CPU Time"; echo "f_dispatch_0,0.75"; echo "other,0.25";;
esac
"""
OPERATOR = r"""#include <cstdio>
#include <cstdlib>
#include "answer.h"
extern "C" void fake_main() {
  if (getenv("CRASH")) abort();
  for (volatile long i = 0; i < 300000000; i = i + 1) {}
  printf("Enter fake_main entry.\nanswer %d\n", ANSWER);
}
"""
# Like Jittor's own wrapper of the compiler, it writes over the assembly.
ASM_TUNER = """
import os, sys
open('x_op.s', 'w').write('overwritten')
os.execvp('g++', ['g++', *sys.argv[2:]])
"""


def extract(cli):
    """Makes the workbench `k`, and returns its assembly."""
    flags = ["--out=k", "--driver=local-sync", *cli.devices, "--json"]
    dispatches = cli("kernel", "extract", elementwise("f"), *flags).json["dispatches"]
    assert [dispatch["share"] for dispatch in dispatches] == [1]
    assert "f_dispatch_0" in Path("k/index.md").read_text()
    (assembly,) = Path("k").glob("*.s")
    return assembly


def try_edit(cli, *flags, status=0):
    return cli("kernel", "run", "k", *flags, "--json", status=status).json


def refusal(cli, **options):
    return cli("kernel", "run", "k", status=2, **options).stderr


def hottest_function(cli, *flags):
    return cli("kernel", "profile", "k", *flags, "--json").json["functions"][0]


def line_of(word, text):
    return text[: text.index(word)].count("\n") + 1


def add_delay(assembly):
    """Returns the loop's first line."""
    text = assembly.read_text()
    start = re.search(r"(?m)^f_dispatch_0\w*:\n", text).end()
    assembly.write_text(text[:start] + DELAY + text[start:])
    return text[:start].count("\n") + 2


def share_of_loop(function, first_line):
    lines = (first_line, first_line + 1)
    code = function["instructions"]
    return sum(instruction["share"] for instruction in code if instruction["line"] in lines)


def test_one_changed_instruction_changes_the_outputs_and_edits_are_never_lost(cli):
    assembly = extract(cli)
    assert try_edit(cli, "--launches=1")["outputs_match"]

    edited = assembly.read_text().replace("addps", "subps", 1)
    assembly.write_bytes(edited.replace("\n", "\r\n").encode("utf-8-sig"))  # as Notepad may
    assert try_edit(cli, "--launches=1", status=1)["outputs_match"] is False
    assert "has been edited" in cli("kernel", "extract", "f.mlir", "--out=k", status=2).stderr

    assembly.write_text(edited.replace("subps", "bogus"))
    assert f"f.s:{line_of('subps', edited)}: " in refusal(cli)

    assembly.write_text(re.sub(r".*subps.*", "ud2", edited))
    assert "SIGILL" in try_edit(cli, status=1)["error"]


@pytest.mark.parametrize("where", ["local", "ssh"])
def test_a_delay_loop_is_slower_with_matching_outputs_and_perf_finds_it(lab, cli, needs, where):
    needs("perf")
    if where == "ssh":
        # As root, since many kernels keep perf from other users.
        lab.add_host(user="root", workdir="/tmp/w", mounts=UNLOCK_ROOT)
    line = add_delay(extract(cli))

    trial = try_edit(cli, *BRIEF, status=3)
    assert trial["outputs_match"] is True
    assert trial["verdict"] == "slower"
    assert trial["ratio"]["low"] > 1

    hottest = hottest_function(cli)
    assert hottest["name"].startswith("f_dispatch_0")
    assert share_of_loop(hottest, line) > 0.7


def test_llvms_tools_do_where_binutils_are_missing(cli, needs, monkeypatch):
    needs("llvm-mc", "llvm-objdump", "perf")
    Path("bin").mkdir()
    for program in Path("/usr/bin").iterdir():
        if not re.fullmatch(r"(.*-gnu-)?(as|objdump)", program.name):
            Path("bin", program.name).symlink_to(program)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()))
    assembly = extract(cli)
    line = add_delay(assembly)

    assert try_edit(cli, "--launches=1", *BRIEF)["outputs_match"]
    assert share_of_loop(hottest_function(cli), line) > 0.7

    assembly.write_text(assembly.read_text().replace("decq %r11", "bogus"))
    assert f"f.s:{line}: " in refusal(cli)


def test_arm_assembly_under_qemu(lab, cli, needs, online):
    needs("qemu-aarch64", "aarch64-linux-gnu-as")
    fetch_arm_wheel(online)
    lab.add_phone(phone_with(**ARM_PHONE))
    assembly = extract(cli)
    assert try_edit(cli, "--launches=1", *BRIEF)["outputs_match"]

    assembly.write_text(assembly.read_text().replace("fadd", "fsub", 1))
    assert not try_edit(cli, "--launches=1", *BRIEF, status=1)["outputs_match"]
    assert "Install binutils-aarch64-linux-gnu" in refusal(cli, prefix=["env", "PATH=/nowhere"])


def test_simpleperf_and_vtune_against_stand_ins(lab, cli):
    phone = phone_with(scripts={"simpleperf": SIMPLEPERF, "amplxe-cl": VTUNE})
    lab.add_phone(phone, tools=WHEEL_TOOLS)
    extract(cli)
    assert hottest_function(cli, "--seconds=0.01")["share"] == 0.9
    assert hottest_function(cli, "--seconds=0.01", "--profiler=vtune")["share"] == 0.75
    missing = cli("kernel", "profile", "k", "--profiler=perf", status=1)
    assert "perf is not installed" in missing.stderr


def write_operator(folder):
    """The files that Jittor leaves. Returns the key's command."""
    write(folder / "include/answer.h", "#define ANSWER 4242")
    write(folder / "x_op.cc", OPERATOR)
    write(folder / "asm_tuner.py", ASM_TUNER)
    command = (
        f'{sys.executable} "{folder}/asm_tuner.py" --cc_path="g++" "{folder}/x_op.cc" -g -O2 -fPIC '
        f'-I"{folder}/include" -l:"libm".so.6 -shared -o "{folder}/x_op.so"'
    )
    write(folder / "x_op.so.key", f"{command}\n# {folder}/x_op.cc: 123\n")
    return command


def test_a_jittor_operator(cli, needs, monkeypatch):
    needs("g++", "perf")
    folder = Path("my-gpu dir").absolute()
    command = write_operator(folder)
    monkeypatch.chdir(folder)

    def jittor(name, **options):
        return cli("kernel", "jittor", "x_op.cc", name, **options)

    assert "asm_tuner.py" in jittor("cc_to_so").stderr
    assert Path("x_op.so.key").read_text() == command + "\n"
    assert "answer 4242" in jittor("run_so").stdout

    jittor("cc_to_s")
    edited = Path("x_op.s").read_text().replace("4242", "777")
    Path("x_op.s").write_text(edited)
    jittor("s_to_so")
    assert "answer 777" in jittor("run_so").stdout
    assert "fake_main" in jittor("perf_so").stdout

    jittor("cc_to_so")
    assert edited in [path.read_text() for path in folder.glob("*.kept.s")]

    assert "not installed" in jittor("vtune_so", status=1).stderr
    assert "invalid choice" in jittor("fly", status=2).stderr
    assert "does not exist" in cli("kernel", "jittor", "nodot", "run_so", status=2).stderr
    monkeypatch.setenv("CRASH", "1")
    assert "SIGABRT" in jittor("run_so", status=1).stderr
