import anyio
import pytest

from ireebench_async.core.errors import DeviceLost
from ireebench_async.transport.inbox import Inbox


async def test_what_came_before_the_end_is_delivered_and_the_first_reason_counts():
    inbox = Inbox(lambda reading: None)
    inbox.add("stdout", b"a")
    inbox.add("stderr", b"b")
    inbox.end("first")
    inbox.end("second")
    assert await inbox.receive() == ("stdout", b"a")
    assert await inbox.receive() == ("stderr", b"b")
    with pytest.raises(DeviceLost, match="first"):
        await inbox.receive()


async def test_a_flood_pauses_reading_until_it_has_been_taken():
    switches = []
    inbox = Inbox(switches.append)
    inbox.add("stdout", bytes(1 << 20))
    assert switches == []
    inbox.add("stdout", b"one too many")
    inbox.add("stdout", b"already on its way")
    for _ in range(3):
        await inbox.receive()
    assert switches == [False]
    with anyio.move_on_after(0):
        await inbox.receive()
    assert switches == [False, True]
