import subprocess
from pathlib import Path

import pytest

from ireebench_async.support.scripts import Script


def script(text):
    Path("script.sh").write_text(text)
    return Script("module.py", "script.sh")


def output_of(text):
    return subprocess.run(["sh", "-c", text], capture_output=True, check=True).stdout.decode()


def test_comments_blank_lines_and_indentation_are_left_out():
    text = "# shellcheck shell=sh\n\nif true; then\n  # why\n  echo $# ${1#a}\nfi\n"
    assert script(text).text == "if true; then\necho $# ${1#a}\nfi"


def test_a_continued_line_still_has_its_words_apart():
    assert output_of(script("echo one \\\n  two\n").text) == "one two\n"


@pytest.mark.parametrize("value", ["", "a  b", "it's", "$HOME `x`", "a\n  # b\n", 7, Path("/p")])
def test_a_value_arrives_as_one_text(value):
    text = script('printf "%s|" "$first" "$second"').with_variables(first=value, second="end")
    assert output_of(text) == f"{value}|end|"


def test_variables_do_not_reach_the_programs_that_it_starts():
    assert "only_here" not in output_of(script("env").with_variables(only_here=1))


def test_the_file_is_not_read_until_it_is_needed():
    late = Script("module.py", "late.sh")
    Path("late.sh").write_text("true")
    assert late.text == "true"
