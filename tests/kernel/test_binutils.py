from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.errors import UsageError
from ireebench_async.kernel.binutils import (
    Disassembled,
    disassemble,
    parse_disassembly,
    portable,
    quote_errors,
)

COMPILED = """\
\t.file\t"module"
\t.section\t.text.f,"ax",@progbits
\t.prefalign\t4, .Lfunc_end0, nop
f:
\t.file\t1 "-"
\t.loc\t1 1 0
\tretq
\t.section\t.debug_info,"",@progbits
\t.long\t7
\t.text
\tnop
"""
OBJDUMP = """
kernels.so:     file format elf64-x86-64

Disassembly of section .text:

0000000000001000 <f>:
    1000:\tpush   %rbp
f():
/tmp/edited.s:12
    1001:\tmov    %rsp,%rbp
    1004:\tdec    %r11
; /tmp/edited.s:14 (discriminator 2)
    100a:      \tjne\t0x1004 <f+0x4>
"""


def quoted(stderr):
    return quote_errors(stderr, "f:\n\tbogus %r11\n", Path("/tmp/a+b/edited.s"), Path("k/f.s"))


def test_portable_assembly_has_no_debug_information_and_only_known_directives():
    assert portable(COMPILED).splitlines() == [
        '\t.file\t"module"',
        '\t.section\t.text.f,"ax",@progbits',
        "\t.p2align\t4",
        "f:",
        "\tretq",
        "\t.text",
        "\tnop",
    ]


@given(st.lists(st.sampled_from(COMPILED.splitlines(keepends=True))))
def test_portable_assembly_stays_as_it_is(lines):
    once = portable("".join(lines))
    assert portable(once) == once


def test_each_instruction_has_the_line_that_objdump_named_last():
    assert parse_disassembly(OBJDUMP) == [
        Disassembled(0x1000, None, "push %rbp"),
        Disassembled(0x1001, 12, "mov %rsp,%rbp"),
        Disassembled(0x1004, 12, "dec %r11"),
        Disassembled(0x100A, 14, "jne 0x1004"),
    ]


@pytest.mark.parametrize(
    "stderr",
    [
        "/tmp/a+b/edited.s: Assembler messages:\n/tmp/a+b/edited.s:2: no such instruction\n",
        "/tmp/a+b/edited.s:2:9: no such instruction\n        bogus %r11\n        ^~~~~\n",
    ],
    ids=["gnu", "llvm"],
)
def test_an_error_names_the_users_file_and_quotes_its_line(stderr):
    assert quoted(stderr) == "k/f.s:2: no such instruction\n    bogus %r11"


def test_only_ten_errors_are_quoted_and_one_past_the_end_does_no_harm():
    lines = quoted("/tmp/a+b/edited.s:99: open comment\n" * 11).splitlines()
    assert lines == ["k/f.s:99: open comment", "    "] * 10


async def test_without_tools_for_an_architecture_the_package_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(UsageError, match="Install binutils-riscv64-linux-gnu"):
        await disassemble(Path("kernels.so"), "f", "riscv64")
