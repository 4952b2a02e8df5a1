from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from ireebench_async.views.table import table


def test_columns_are_as_wide_as_their_widest_cell_and_lines_have_no_trailing_space():
    text = table(["name", "n", "note"], [["a", 100, "x"], ["longer", 5, ""]], right=["n"])
    assert text.splitlines() == [
        "name      n  note",
        "a       100  x",
        "longer    5",
    ]


def test_a_column_that_is_empty_in_every_row_is_left_out():
    assert table(["a", "b", "c"], [[1, "", 0]], indent="  ") == "  a  c\n  1  0"


def test_no_rows_give_no_text():
    assert table(["a", "b"], [], indent="  ") == ""


def test_a_cell_cannot_break_its_line_or_steer_the_terminal():
    assert table(["a"], [["one\ntwo\x1b[2J\r"]]) == "a\none two"


@given(st.lists(st.text("ab 日本\n", max_size=8), min_size=1, max_size=5))
def test_the_next_column_starts_at_one_place_however_wide_the_characters_are(names):
    lines = table(["name", "|"], [[name, "|"] for name in names]).split("\n")
    assert len(lines) == len(names) + 1
    assert len({cell_len(line) for line in lines}) == 1
