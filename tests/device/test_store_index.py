"""The store's bookkeeping, and its scripts on this machine's own shell."""

import hashlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.case import Bundle
from ireebench_async.core.errors import CaseError
from ireebench_async.device import store
from ireebench_async.device.store_index import StoredBundle, StoredFile, StoreIndex
from ireebench_async.testbed.phone import write
from tests.device.stand_ins import local_session

ID = "a" * 32
# What earlier releases work out for this file, and have left on devices.
STAMP = "b880a7df964c0dae"
LISTING = f"7|then|1|./{ID}/sub/a|b.vmfb\n0|then|99|./{ID}.{STAMP}\n0|then|1|./identity.abc\n"


def index_of(listing):
    index = StoreIndex()
    index.take_listing(listing)
    return index


def test_a_listing_gives_the_identity_and_each_bundles_files_and_last_use():
    index = index_of(f"hash abc -\n5|then|1|./stray.txt\n{LISTING}")
    assert index.identity == "abc"
    assert index.bundles == {ID: StoredBundle({"sub/a|b.vmfb": StoredFile(7, "then")}, STAMP, 99)}


def test_a_voucher_holds_only_while_sizes_and_change_times_do():
    assert index_of(LISTING).is_vouched(ID)
    assert not index_of(LISTING.replace("7|then", "8|then")).is_vouched(ID)
    assert not index_of(LISTING.replace("7|then", "7|later")).is_vouched(ID)
    assert not index_of("").is_vouched(ID)


def test_only_what_was_used_and_is_still_there_is_marked_as_used():
    index = index_of(LISTING)
    assert index.used_vouchers() == []
    index.used |= {ID, "evicted"}
    assert index.used_vouchers() == [f"{ID}.{STAMP}"]


def stocked(last_uses):
    """Bundles of ten bytes."""
    index = StoreIndex()
    for name, last_used in last_uses.items():
        index.bundles[name] = StoredBundle({"file": StoredFile(10, "")}, None, last_used)
    return index


def test_the_longest_unused_goes_first_and_what_this_sweep_used_goes_last():
    index = stocked({"used": 1, "new": 3, "old": 2})
    index.used.add("used")
    assert list(index.choose_evictions(30)) == ["old", "new", "used"]


@given(st.sets(st.sampled_from("abcd")), st.integers(-10, 50))
def test_eviction_spares_what_is_held_and_takes_no_more_than_it_must(held, wanted):
    index = stocked(dict.fromkeys("abcd", 0))
    index.holders.update(held)
    evictions = index.choose_evictions(wanted)
    assert held.isdisjoint(evictions)
    enough = len(range(0, wanted, 10))
    assert len(evictions) == min(enough, 4 - len(held))


def bundle_of(files):
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    for name, content in files.items():
        write(Path("blobs", digests[name]), content)
    return Bundle(digests)


@pytest.mark.parametrize("shell", ["dash", "mksh", "bash"])
@pytest.mark.parametrize("hashed_up_to", [0, 100])
async def test_a_bundle_is_pushed_and_repaired(shell, hashed_up_to, monkeypatch, request):
    request.getfixturevalue("needs")(shell)
    monkeypatch.setattr(store, "_HASH_ON_ARRIVAL_BYTES", hashed_up_to)
    bundle = bundle_of({"it's $a file": b"one", "sub/*": b"two"})
    async with local_session(monkeypatch, shell=shell) as session, session.store.holding([bundle]):
        stored = Path(session.store.folder, "store", bundle.id, "it's $a file")
        assert not await session.store.repair([bundle])
        stored.write_bytes(b"damaged")
        assert await session.store.repair([bundle])
        assert stored.read_bytes() == b"one"


async def test_a_file_that_arrives_with_other_bytes_is_not_kept(monkeypatch):
    bundle = bundle_of({"file": b"one"})
    Path("blobs", bundle.files["file"]).write_bytes(b"two")
    async with local_session(monkeypatch) as session:
        with pytest.raises(CaseError, match="file arrived damaged"):
            async with session.store.holding([bundle]):
                pass
        assert not Path(session.store.folder, "store", bundle.id).exists()
