"""The shared store as a folder. `test_production.py` has it on S3."""

import hashlib
import os
from pathlib import Path

import pytest

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.case import Bundle
from ireebench_async.core.errors import CaseError, IreebenchError, UsageError
from ireebench_async.lab.job import job_file, read_job
from ireebench_async.lab.store import SharedStore, blobs_of, store_url
from tests.samples import recipe

DIGEST = hashlib.sha256(b"module").hexdigest()


@pytest.fixture
def store():
    return SharedStore(store_url("store"))


@pytest.fixture
def cache(own_cache):
    return Cache(own_cache)


def test_a_store_is_a_url_an_absolute_path_or_a_folder_in_the_cache(own_cache):
    assert store_url("s3://bench/lab") == "s3://bench/lab"
    assert store_url("here") == str(Path.cwd() / "here")
    assert store_url(None) == str(own_cache / "lab-store")


def test_the_blobs_of_recipes_are_all_their_files():
    first = recipe(bundles={"module": Bundle({"m": "1"}), "tool": Bundle({"t": "2", "lib": "3"})})
    second = recipe(bundles={"module": Bundle({"m": "4"})})
    assert blobs_of([first, None, second]) == {"1", "2", "3", "4"}


async def test_a_file_is_replaced_whole_and_leaves_nothing_beside_it(store):
    await store.write("jobs/1/file", b"old")
    await store.write("jobs/1/file", b"new")
    assert await store.need("jobs/1/file") == b"new"
    assert [path.name for path in Path("store/jobs/1").iterdir()] == ["file"]


async def test_a_missing_file_is_an_error_only_when_it_is_needed(store):
    assert await store.read("absent") is None
    with pytest.raises(UsageError, match="has no absent"):
        await store.need("absent")


async def test_an_error_of_the_back_end_names_the_store(store):
    Path("store").write_text("a file, where a folder should be")
    with pytest.raises(IreebenchError, match=f"^the store {store.url}: "):
        await store.write("jobs/file", b"")


async def test_a_blob_travels_to_another_cache(store, cache):
    Path("file").write_bytes(b"module")
    await store.put_blob(DIGEST, Path("file"))
    assert (await store.get_blob(DIGEST, cache)).read_bytes() == b"module"


async def test_a_damaged_blob_never_passes_for_the_one_that_was_asked_for(store, cache):
    await store.write(f"blobs/{DIGEST}", b"mod")
    with pytest.raises(CaseError, match="is damaged"):
        await store.get_blob(DIGEST, cache)
    assert not cache.blob(DIGEST).exists()


async def test_a_job_of_a_later_format_is_refused(store):
    request = b'{"settings": {}, "suite": {"entries": []}, "devices": []}'
    await store.write(job_file("1"), b'{"format": 2, "request": %s}' % request)
    with pytest.raises(UsageError, match="the job has format 2"):
        await read_job(store, "1")


async def test_an_old_blob_is_written_again_so_that_no_expiry_rule_takes_it(store, cache):
    Path("file").write_bytes(b"module")
    await store.put_blob(DIGEST, Path("file"))
    blob = Path("store/blobs", DIGEST)
    written = blob.stat().st_ino
    await SharedStore(store.url).put_blob(DIGEST, Path("file"))
    assert blob.stat().st_ino == written

    os.utime(blob, (0, 0))
    await SharedStore(store.url).put_blob(DIGEST, Path("file"))
    assert blob.stat().st_mtime > 0
    os.utime(blob, (0, 0))
    await SharedStore(store.url).renew_blob(DIGEST, cache)
    assert (blob.stat().st_mtime > 0, blob.read_bytes()) == (True, b"module")


@pytest.mark.parametrize("url", ["sftp://box/store", "SSH://box/s", "simplecache::ftp://box/s"])
def test_a_store_that_cannot_work_is_refused_with_those_that_do(url):
    with pytest.raises(UsageError, match=r"cannot be a store\. Use a folder .* s3://"):
        SharedStore(url)
