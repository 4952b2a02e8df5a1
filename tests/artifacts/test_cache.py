import hashlib
import os
from pathlib import Path

import pytest

from ireebench_async.artifacts import cache as cache_module
from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.support.tasks import gather

DIGEST = hashlib.sha256(b"weights").hexdigest()


@pytest.fixture
def cache(own_cache):
    return Cache()


@pytest.fixture
def file():
    Path("file").write_bytes(b"weights")
    return Path("file").absolute()


class Maker:
    """Work for a memo, which counts how often it is done."""

    def __init__(self, outcome):
        self.outcome = outcome
        self.calls = 0

    async def __call__(self):
        self.calls += 1
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome


async def test_a_digest_is_the_sha256_and_makes_no_blob(cache, file):
    assert await cache.digest(file) == DIGEST
    assert not cache.blob(DIGEST).exists()


async def test_a_changed_file_gets_a_new_digest(cache, file):
    await cache.digest(file)
    file.write_bytes(b"other weights")
    assert await cache.digest(file) == hashlib.sha256(b"other weights").hexdigest()


@pytest.mark.parametrize(("settling_seconds", "notes"), [(-1, 1), (3600, 0)])
async def test_a_digest_is_noted_only_once_the_file_has_settled(
    cache, file, monkeypatch, settling_seconds, notes
):
    monkeypatch.setattr(cache_module, "_SETTLED_SECONDS", settling_seconds)
    await cache.digest(file)
    assert len(list(cache.root.glob("digests/*"))) == notes


async def test_a_noted_digest_spares_the_reading_unless_its_blob_is_gone(cache, file, monkeypatch):
    monkeypatch.setattr(cache_module, "_SETTLED_SECONDS", -1)
    await cache.digest(file)
    (note,) = cache.root.glob("digests/*")
    note.write_text("f" * 64)
    assert await Cache().digest(file) == "f" * 64
    assert await Cache().keep(file) == DIGEST


async def test_keeping_copies_a_file_and_taking_moves_it(cache, file):
    assert await cache.keep(file) == DIGEST
    assert cache.blob(DIGEST).read_bytes() == file.read_bytes()
    cache.blob(DIGEST).unlink()
    assert await cache.take(file) == DIGEST
    assert cache.blob(DIGEST).read_bytes() == b"weights"
    assert not file.exists()


async def test_a_missing_file_is_a_case_error(cache):
    with pytest.raises(CaseError, match="nowhere: No such file") as raised:
        await cache.digest(Path("nowhere"))
    assert raised.value.cause == Cause.MISSING_FILE


async def test_a_named_link_leads_to_its_blob(cache, file):
    link = cache.named(await cache.keep(file), "model.mlir")
    assert link == cache.root / "named" / DIGEST[:16] / "model.mlir"
    assert link.read_bytes() == b"weights"


def test_a_scratch_folder_goes_even_after_an_error(cache):
    with pytest.raises(KeyError), cache.scratch() as folder:
        (folder / "half").touch()
        raise KeyError
    assert not folder.exists()


async def test_work_is_done_once_for_many_tasks_and_for_later_runs(cache):
    make = Maker(0)
    assert await gather(lambda _: cache.memo("kind", "key", int, make), range(3)) == [0, 0, 0]
    assert await Cache().memo("kind", "key", int, make) == 0
    assert make.calls == 1


def test_memos_differ_by_kind_and_by_key(cache):
    cache.remember("kind", ("a", 1), 7)
    assert cache.recall("kind", ("a", 1), int) == 7
    assert cache.recall("kind", ("a", 2), int) is None
    assert cache.recall("other", ("a", 1), int) is None


def test_a_memo_of_another_shape_counts_as_none(cache):
    cache.remember("kind", "key", "text")
    assert cache.recall("kind", "key", int) is None


async def test_a_memo_keeps_its_blobs_fresh_and_goes_when_one_does(cache, file):
    cache.remember("kind", "key", [await cache.keep(file)])
    os.utime(cache.blob(DIGEST), (0, 0))
    assert cache.recall("kind", "key", list[str]) == [DIGEST]
    assert cache.blob(DIGEST).stat().st_mtime > 0
    cache.blob(DIGEST).unlink()
    assert cache.recall("kind", "key", list[str]) is None


async def test_a_failure_is_remembered_for_this_run_only(cache):
    make = Maker(CaseError(Cause.COMPILE, "no"))
    for run, calls in [(cache, 1), (cache, 1), (Cache(), 2)]:
        with pytest.raises(CaseError):
            await run.memo("kind", "key", int, make)
        assert make.calls == calls


async def test_a_cache_that_cannot_be_written_is_not_the_cases_fault(file):
    cache = Cache(file / "cache")

    async def make():
        with cache.scratch():
            return 1

    with pytest.raises(CaseError, match="cannot write to the cache") as raised:
        await cache.memo("kind", "key", int, make)
    assert raised.value.cause.is_retryable
