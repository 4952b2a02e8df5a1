"""A cache that is damaged, unwritable, or pruned while it is in use."""

import os
import random
import shutil
from pathlib import Path

import pytest

from ireebench_async.artifacts.cache import Cache
from ireebench_async.artifacts.toolchain import runtime_folder
from ireebench_async.testbed.phone import write
from tests.helpers import QUICK, SIMULATED, STAND_IN, elementwise, modules, tools_with


def emptied(path):
    path.write_bytes(b"")


def scrambled(path):
    path.write_bytes(random.Random(0).randbytes(path.stat().st_size))


def scrambled_long_ago(path):
    """With its time put back, as by a restore from a bad backup."""
    moment = path.stat().st_mtime_ns - 100 * 10**9
    scrambled(path)
    os.utime(path, ns=(moment, moment))


@pytest.mark.parametrize("damage", [emptied, scrambled, scrambled_long_ago, Path.unlink])
async def test_a_damaged_blob_counts_as_absent(damage):
    Path("file").write_text("content")
    digest = await Cache(Path("cache")).keep(Path("file"))
    cache = Cache(Path("cache"))
    cache.remember("kind", "key", digest)
    assert cache.recall("kind", "key", str) == digest
    damage(cache.blob(digest))
    assert cache.recall("kind", "key", str) is None
    assert await cache.keep(Path("file")) == digest
    assert cache.blob(digest).read_text() == "content"


async def test_a_cache_that_was_copied_is_still_good():
    Path("file").write_text("content")
    digest = await Cache(Path("cache")).keep(Path("file"))
    shutil.copytree("cache", "copy", copy_function=shutil.copyfile)
    assert Cache(Path("copy")).has(digest)


def test_whatever_is_damaged_in_the_cache_is_made_again(cli, own_cache):
    flags = [elementwise("f"), *QUICK]
    first = cli.sweep(*flags).result
    for kinds in ("blobs/*", "digests/*", "memos/*/*"):
        for path in own_cache.glob(kinds):
            scrambled(path)
        shutil.rmtree("work")
        again = cli.sweep(*flags).result
        assert again["verified"]
        assert again["fingerprint"] == first["fingerprint"]


def test_a_memo_that_cannot_be_written_is_a_warning(lab, cli, own_cache):
    lab.add_host(tools=STAND_IN, pool="twins")
    lab.add_host(tools=STAND_IN)
    write(own_cache / "memos/durations", "in the way")
    run = cli.sweep(*modules(2), *SIMULATED)
    assert [result["status"] for result in run.results] == ["ok"] * 4
    assert run.stderr.count("warning: cannot keep notes in") == 1


def test_an_error_of_the_controllers_disk_costs_one_case(lab, cli, own_cache):
    lab.add_host(tools=STAND_IN)
    write(own_cache / "logs", "in the way")
    Path("broken.mlir").write_text("nonsense")
    run = cli.sweep("broken.mlir", *modules(), *SIMULATED, status=1)
    assert sorted(result["status"] for result in run.results) == ["failed", "ok"]
    assert run.events("run_finished", status=1)


def test_pruning_spares_a_sweep_that_is_running(lab, cli, own_cache):
    host = lab.add_host(tools=tools_with("until [ -e /tmp/go ]; do sleep 0.05; done"))
    run = cli.start(*modules(6), *SIMULATED).until("case_started")
    cli("history", "prune", "--keep-days=0")
    (host.root / "tmp/go").touch()
    assert [result["status"] for result in run.wait().results] == ["ok"] * 6
    assert cli("history", "prune", "--keep-days=0", "--history=other.db", "--json").json[
        "freed_bytes"
    ]
    assert not list(own_cache.glob("blobs/*"))


def test_an_at_sign_in_the_caches_path_leaves_the_check_on(cli, monkeypatch):
    monkeypatch.setenv("IREEBENCH_CACHE", os.path.abspath("workspace@2/cache"))
    assert cli.sweep(elementwise("f"), *QUICK).result["verified"] is True


def test_a_python_environment_serves_as_a_build(lab, cli):
    lab.add_host()
    iree = Path("venv/lib/python3.12/site-packages/iree")
    iree.parent.mkdir(parents=True)
    iree.symlink_to(runtime_folder().parent)
    for name in ("iree-compile", "iree-benchmark-module", "iree-run-module"):
        write(Path("venv/bin", name), "#!/gone/bin/python\n", 0o755)
    for build in ("venv", "venv/bin"):
        assert cli.sweep(elementwise("f"), *QUICK, f"--iree-build={build}").result["verified"]
