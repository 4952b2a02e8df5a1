from pathlib import Path

import pytest

from ireebench_async.support.process import (
    HEAD_BYTES,
    TAIL_BYTES,
    TIMED_OUT,
    Capture,
    Completed,
    describe_status,
    run_program,
)


def test_a_flood_keeps_its_start_and_its_end():
    capture = Capture()
    capture.add(b"h" * HEAD_BYTES)
    capture.add(b"m" * TAIL_BYTES)
    capture.add(b"t" * (TAIL_BYTES + 1))
    assert capture.value() == b"h" * HEAD_BYTES + b"\n[...]\n" + b"t" * TAIL_BYTES
    assert capture.total == HEAD_BYTES + 2 * TAIL_BYTES + 1


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (1, "exited with status 1"),
        (139, "was killed by SIGSEGV"),
        (255, "exited with status 255"),
        (TIMED_OUT, "did not finish in time"),
    ],
)
def test_a_status_is_put_in_words(status, expected):
    assert describe_status(status) == expected


def test_another_machines_signals_have_its_own_names():
    assert describe_status(138, {10: "SIGBUS"}) == "was killed by SIGBUS"


def test_a_problem_quotes_stderr_or_else_stdout():
    assert Completed(1, b"out", b"err").problem == "exited with status 1: err"
    assert Completed(1, b"out", b"").problem == "exited with status 1: out"
    assert Completed(1, b"", b"").problem == "exited with status 1"


def test_text_survives_bad_bytes_and_carriage_returns():
    assert Completed(0, b"a\r\n\xff", b"").text == "a\n\ufffd"


async def test_a_program_gets_its_folder_and_variables_and_no_input():
    Path("folder").mkdir()
    script = 'cat; echo "${PWD##*/}"; echo "$WORD" >&2; exit 4'
    done = await run_program(
        ["sh", "-c", script], timeout=30, cwd=Path("folder"), env={"WORD": "w"}
    )
    assert done == Completed(4, b"folder\n", b"w\n")


async def test_death_by_a_signal_is_reported_as_a_shell_would():
    done = await run_program(["sh", "-c", "kill -TERM $$"], timeout=30)
    assert done.status == 143


async def test_a_program_is_ended_at_its_deadline():
    done = await run_program(["sleep", "300"], timeout=0.05)
    assert done.status == TIMED_OUT
