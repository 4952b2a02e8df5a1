import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core import text


def test_colours_controls_and_bad_bytes_never_reach_a_terminal():
    assert text.printable(b"\x1b[1;31mred\x1b[0m\x00\r\n\ttab \xff") == "red\n\ttab \ufffd"
    assert text.printable("half \udc80a pair") == "half a pair"


@pytest.mark.parametrize("name", ["", "  ", "two\nlines", "bell\a"])
def test_a_name_is_one_printable_line(name):
    assert not text.is_name(name)
    assert text.is_name("Pixel 8 模型")


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("loading\nERROR: one\nnote\nit failed\nerror: three\n", "ERROR: one | it failed"),
        ("loading\nvm.c:12: OUT_OF_RANGE; index 9\nbye", "vm.c:12: OUT_OF_RANGE; index 9"),
        ("a\nb\n\n  c\nd\n", "b | c | d"),
        ("", ""),
    ],
)
def test_an_excerpt_is_the_first_complaints_or_else_the_last_lines(output, expected):
    assert text.excerpt(output) == expected


def test_an_excerpt_keeps_to_its_limit():
    assert text.excerpt("0123456789", limit=10) == "0123456789"
    assert text.excerpt("0123456789x", limit=10) == "0123456..."


def test_a_safe_name_is_kept_and_changed_ones_stay_apart():
    assert text.file_name("bert-1.2_int8") == "bert-1.2_int8"
    assert text.file_name("a/b") == "a_b-c14cddc0"
    assert text.file_name("a b") == "a_b-c8687a08"


@given(st.text("aZ9_.-/\\ \0\n模", max_size=150))
def test_any_text_gives_a_short_name_that_stays_in_its_folder(anything):
    assert re.fullmatch(r"[\w-][\w.-]{0,108}", text.file_name(anything), re.ASCII)


@given(st.sets(st.integers(0, 70)))
def test_a_list_of_cpus_is_read_back(cpus):
    assert text.parse_cpu_list(text.cpu_list(cpus)) == tuple(sorted(cpus))


def test_cpus_are_spelled_as_the_kernel_and_taskset_spell_them():
    assert text.cpu_list([6, 0, 1, 2, 3]) == "0-3,6"
    assert text.parse_cpu_list("4 5 6\n") == (4, 5, 6)
    assert text.cpu_mask([4, 5, 6, 7, 7]) == "f0"


@pytest.mark.parametrize("cpus", ["big", "3-1", "-1", "1-", "1-2-3", "0-9999"])
def test_anything_else_is_no_list_of_cpus(cpus):
    with pytest.raises(ValueError):
        text.parse_cpu_list(cpus)


@pytest.mark.parametrize(("word", "number"), [(" -7\n", -7), ("0", 0), ("1.5", None), (None, None)])
def test_an_integer_or_nothing(word, number):
    assert text.integer(word) == number


@pytest.mark.parametrize(
    ("ns", "expected"),
    [
        (12.4, "12 ns"),
        (1500, "1.500 us"),
        (999_940, "999.9 us"),
        (999_960, "1.000 ms"),
        (1234e9, "1234 s"),
    ],
)
def test_a_latency_has_four_digits_in_the_unit_that_suits_it(ns, expected):
    assert text.latency(ns) == expected


@pytest.mark.parametrize(
    ("count", "expected"), [(999, "999 B"), (1000, "1.0 kB"), (-2.5e6, "-2.5 MB"), (4e9, "4.0 GB")]
)
def test_sizes_are_decimal(count, expected):
    assert text.size(count) == expected


@pytest.mark.parametrize(
    ("seconds", "expected"), [(0, "0s"), (59.6, "1m00s"), (3599, "59m59s"), (3725, "1h02m")]
)
def test_a_duration_has_its_two_largest_units(seconds, expected):
    assert text.duration(seconds) == expected


def test_plurals():
    assert text.plural(1, "launch") == "1 launch"
    assert text.plural(0, "launch") == "0 launches"
    assert text.plural(1200, "case") == "1,200 cases"
