"""Markers, and the long-lived shell on the controller's own `sh`."""

from itertools import pairwise

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.errors import DeviceError, DeviceLost
from ireebench_async.transport.local import LocalTransport
from ireebench_async.transport.shell import SHELL_MARK, MarkedStream, exports, words
from ireebench_async.transport.ssh import GreetingFilter

MARKER = b"%0123abcd:"
CUTS = st.lists(st.integers(0, 140), max_size=8)


def feed_in_pieces(stream, data, cuts):
    edges = [0, *sorted(cuts), len(data)]
    return b"".join(stream.feed(data[start:end]) for start, end in pairwise(edges))


@given(st.binary(max_size=60), CUTS)
def test_the_marker_is_found_however_the_bytes_are_split(output, cuts):
    stream = MarkedStream(MARKER)
    assert feed_in_pieces(stream, output + MARKER + b"42\nlater", cuts) == output
    assert stream.trailer == b"42"


def test_only_what_may_begin_the_marker_is_held_back():
    stream = MarkedStream(MARKER)
    assert stream.feed(b"50% done") == b"50% done"
    assert stream.feed(b"100%01") == b"100"
    assert stream.feed(b"x") == b"%01x"


def test_there_is_no_trailer_until_its_line_is_whole():
    stream = MarkedStream(MARKER)
    stream.feed(MARKER + b"1")
    assert stream.trailer is None
    stream.feed(b"39\n")
    assert stream.trailer == b"139"


@given(st.binary(max_size=60), st.binary(max_size=60), CUTS)
def test_a_greeting_is_dropped_however_the_bytes_are_split(greeting, content, cuts):
    line = MARKER + b"\n"
    body = content + line  # only the first marker counts
    assert feed_in_pieces(GreetingFilter(MARKER.decode()), greeting + line + body, cuts) == body


def test_words_and_variables_are_quoted():
    assert words(["echo", "a b", 3, "$x"]) == "echo 'a b' 3 '$x'"
    assert exports({"A": "1", "B": "x y"}) == "export A=1\nexport B='x y'\n"


@pytest.fixture
async def local():
    transport = LocalTransport({})
    yield transport
    transport.disconnect()
    await anyio.sleep(0.02)  # for its shells to be reaped


async def test_scripts_share_a_shell_and_leave_nothing_in_it(local):
    first = await local.run("echo $$; left=behind; exit 3")
    second = await local.run("echo $$ $left")
    assert (first.status, second.status) == (3, 0)
    assert second.stdout == first.stdout


async def test_a_disconnect_changes_the_mark_that_scripts_carry(local):
    old_mark = local.mark
    assert await local.check(f"printf ${SHELL_MARK}", "reading") == old_mark
    local.disconnect()
    assert await local.check(f"printf ${SHELL_MARK}", "reading") == local.mark != old_mark


async def test_a_failed_check_says_what_was_being_done(local):
    with pytest.raises(DeviceError, match=r"^unpacking exited with status 2: no room$"):
        await local.check("echo no room >&2; exit 2", "unpacking")


async def test_a_missed_timeout_is_a_lost_device(local):
    with pytest.raises(DeviceLost, match=r"no answer for 0\.05 s"):
        await local.run("sleep 300", timeout=0.05)
