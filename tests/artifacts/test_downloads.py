"""Downloads from a server that cuts them off, and that changes its files."""

import base64
import hashlib
import http.server
import random
from types import SimpleNamespace

import pytest

from ireebench_async.artifacts import downloads
from ireebench_async.artifacts.sources import bytes_to_download, fetch, renew
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.errors import CaseError
from tests.helpers import web_server

OLD, NEW = (random.Random(seed).randbytes(100_000) for seed in (1, 2))


@pytest.fixture
def blob(own_cache, monkeypatch):
    """`cuts` says after how many bytes each answer breaks off."""
    monkeypatch.setattr(downloads, "_PAUSE_SECONDS", 0)
    blob = SimpleNamespace(data=OLD, cuts=[], starts=[], tags=True, ranges=True, md5=None)

    class Azure(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            start = int(self.headers.get("range", "bytes=0-")[6:-1]) if blob.ranges else 0
            self.send_response(206 if start else 200)
            self.send_header("content-length", len(blob.data) - start)
            if start:
                self.send_header(
                    "content-range", f"bytes {start}-{len(blob.data) - 1}/{len(blob.data)}"
                )
            elif blob.md5:
                self.send_header(
                    "content-md5", base64.b64encode(hashlib.md5(blob.md5).digest()).decode()
                )
            if blob.tags:
                self.send_header("etag", f'"{hashlib.sha256(blob.data).hexdigest()}"')
            self.end_headers()
            return start

        def do_GET(self):
            blob.starts.append(self.do_HEAD())
            self.wfile.write(
                blob.data[blob.starts[-1] :][: blob.cuts.pop(0) if blob.cuts else None]
            )

    with web_server(None, Azure) as root:
        blob.url = f"{root}/weights.irpa"
        yield blob


async def content(blob):
    workshop = Workshop()
    await renew(workshop, blob.url)
    return (await fetch(workshop, blob.url)).read_bytes()


@pytest.mark.parametrize(("ranges", "starts"), [(True, [0, 30_000, 60_000]), (False, [0, 0, 0])])
async def test_a_download_goes_on_where_it_was_cut(blob, ranges, starts):
    vars(blob).update(cuts=[30_000, 30_000], ranges=ranges, md5=OLD)
    assert await content(blob) == OLD
    assert blob.starts == starts


@pytest.mark.parametrize(
    ("tags", "later", "last_start"),
    [(True, OLD, 40_000), (True, NEW, 0), (False, NEW, 0)],
    ids=range(3),
)
async def test_a_later_run_keeps_a_part_only_of_the_same_file(blob, tags, later, last_start):
    vars(blob).update(cuts=[40_000, 0, 0], tags=tags)
    with pytest.raises(CaseError, match="cannot download"):
        await content(blob)
    blob.data = later
    assert await content(blob) == later
    assert blob.starts[-1] == last_start


async def test_bytes_that_are_not_the_servers_are_refused_and_not_kept(blob):
    blob.md5 = NEW
    with pytest.raises(CaseError, match="MD5"):
        await content(blob)
    blob.data = NEW
    assert await content(blob) == NEW


async def test_a_file_is_weighed_first_and_downloaded_again_only_once_it_has_changed(blob):
    assert await bytes_to_download(Workshop().cache, blob.url) == len(OLD)
    assert [await content(blob), await content(blob)] == [OLD, OLD]
    assert await bytes_to_download(Workshop().cache, blob.url) == 0
    blob.data = NEW
    assert await content(blob) == NEW
    assert blob.starts == [0, 0]


async def test_a_size_alone_does_not_show_that_a_file_is_unchanged(blob):
    blob.tags = False
    assert await content(blob) == OLD
    blob.data = NEW
    warnings = []
    await renew(Workshop(warn=warnings.append), blob.url)
    assert warnings == [
        "127.0.0.1 does not say whether its files have changed since their download"
    ]
    blob.data = NEW[1:]
    assert await content(blob) == NEW[1:]
