from pathlib import Path

import pytest

from ireebench_async.core.errors import UsageError
from ireebench_async.kernel.jittor import Operator, calls_in_a_second

KEY = (
    'python asm_tuner.py --cc_path="g++" "/old/x_op.cc" -g -I"my-gpu dir" -l:"libm".so -Wl,-z '
    '-shared -o "/old/x_op.so"\n# /old/x_op.cc: 123\n'
)


def build_command(key, source, output):
    Path("x_op.so.key").write_text(key)
    return Operator("x_op", say=print, timeout=1).build_command(source, output)


@pytest.mark.parametrize(
    ("source", "output", "start", "end"),
    [
        (
            "cc",
            "so",
            ["python", "asm_tuner.py", "--cc_path=g++", "x_op.cc", "-g"],
            ["-l:libm.so", "-Wl,-z", "-shared", "-o", "x_op.so"],
        ),
        ("cc", "s", ["g++", "x_op.cc"], ["-S", "-o", "x_op.s"]),
        ("s", "so", ["g++", "x_op.s"], ["-l:libm.so", "-Wl,-z", "-shared", "-o", "x_op.so"]),
    ],
)
def test_the_keys_command_is_rewritten_word_by_word(source, output, start, end):
    assert build_command(KEY, source, output) == [*start, "-Imy-gpu dir", *end]


@pytest.mark.parametrize(
    "key",
    ["", "g++ x_op.cc -o", "g++ y_op.cc -o x_op.so", "g++ x_op.cc -o x_op.so && ls", 'g++ "x'],
)
def test_a_key_that_is_not_one_command_for_this_source_is_refused(key):
    with pytest.raises(UsageError, match="its first line is not"):
        build_command(key, "cc", "so")


@pytest.mark.parametrize(
    ("mean", "calls"), [("500us", 2000), ("2.5ms", 400), ("3s", 1), ("10ns", 1_000_000)]
)
def test_a_second_of_calls_follows_from_the_mean(mean, calls):
    output = f"Enter fake_main entry.\n  11 5.02ms {mean} 413us 589us 548MB/s\n"
    assert calls_in_a_second(output) == calls


def test_output_without_a_timing_gives_no_number_of_calls():
    assert calls_in_a_second("Enter fake_main entry.\n") is None
