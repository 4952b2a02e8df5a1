"""What a listing of the lease's folder means, and who may then take the lease."""

import os
import re
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.errors import DeviceBusy, LeaseLost
from ireebench_async.device.lease import (
    EXPIRY_SECONDS,
    Holder,
    Lease,
    Reservation,
    decode,
    encode,
    parse_state,
)
from ireebench_async.support import controller
from tests.device.stand_ins import local_session

TOKEN = "a" * 16
STRANGER = Holder(TOKEN, "b" * 16, "someone", "test", 0, "elsewhere", 1)
HELD = f"hold.3 {encode(STRANGER)} B 50\n"
BEATING = f"{HELD}beat.{TOKEN} B 100\n"


def test_a_holder_on_another_controller_expires_by_the_devices_clock():
    assert parse_state(f"now {100 + EXPIRY_SECONDS}\n{BEATING}", "B").occupant == STRANGER
    assert parse_state(f"now {101 + EXPIRY_SECONDS}\n{BEATING}", "B").occupant is None


def test_a_reboot_abandons_the_lease():
    state = parse_state(f"now 100\n{BEATING}", "rebooted")
    assert not state.alive
    assert state.abandoned


def test_before_the_first_beat_the_claim_itself_counts():
    assert parse_state(f"now 60\n{HELD}", "B").alive
    assert not parse_state(f"now 100\n{HELD}", "B").alive


@pytest.mark.parametrize(
    ("pid", "alive"), [(os.getpid(), True), (2**22 + 1, False)], ids=["on", "gone"]
)
def test_a_dead_holder_on_this_controller_is_not_waited_for(pid, alive):
    holder = Holder(TOKEN, TOKEN, "me", "test", 0, controller.process_space(), pid)
    assert parse_state(f"now 1\nhold.1 {encode(holder)} B 1", "B").alive == alive


def test_a_released_lease_is_abandoned_only_with_something_to_undo():
    released = f"now 100\n{BEATING}free.3\n"
    assert not parse_state(released, "B").abandoned
    state = parse_state(f"{released}undo\nundo one\nundo two\n", "B")
    assert state.abandoned
    assert state.undo == ["one", "two"]


def test_the_highest_generation_counts_even_while_it_is_being_written():
    state = parse_state(f"now 100\nhold.10\n{BEATING}", "B")
    assert (state.generation, state.holder, state.unreadable) == (10, None, True)


@pytest.mark.parametrize(("seconds_left", "counts"), [(60, True), (-60, False)])
def test_a_reservation_counts_until_it_ends(seconds_left, counts):
    reservation = Reservation("someone", "note", time.time() + seconds_left)
    state = parse_state(f"reserved\nreserved {encode(reservation)}", "B")
    assert (state.occupant == reservation) == counts


@given(st.text(" \n\\'\"$`*;%a\u00e9"))
def test_any_record_is_one_plain_word(note):
    reservation = Reservation("someone", note, 1.0)
    word = encode(reservation)
    assert re.fullmatch(r"[\w%.~-]+", word, re.ASCII)
    assert decode(word, Reservation) == reservation


@given(st.lists(st.sampled_from(["hold.1", "hold.x", "free.", "undo", "now", "%7B", "7", "\n"])))
def test_garbage_holds_nothing(words):
    assert parse_state(" ".join(words), "B").occupant is None


async def test_a_held_device_is_busy_until_it_is_released(monkeypatch):
    async with local_session(monkeypatch) as session:
        rival = Lease(session.transport, session.profile, "another test")
        with pytest.raises(DeviceBusy, match=r"held by .* \(a test\)"):
            await rival.acquire(0, print)

        await session.lease.release()
        assert (await rival.acquire(0, print)).holder is None
        assert sorted(os.listdir("lease")) == [f"beat.{rival.token}", "hold.2"]
        with pytest.raises(LeaseLost):
            await session.lease.beat()


async def test_the_files_have_the_form_that_other_releases_read(monkeypatch):
    async with local_session(monkeypatch) as session:
        record, *first_beat = Path("lease/hold.1").read_text().split()
        beat = Path(f"lease/beat.{session.lease.token}").read_text()
    assert decode(record, Holder).token == session.lease.token
    assert re.fullmatch(r"- \d+", " ".join(first_beat))
    assert re.fullmatch(r"- \d+\n", beat)
    assert Path("lease/free.1").stat().st_mode & 0o777 == 0o666
