import sqlite3
import threading
from pathlib import Path

import pytest

from ireebench_async import api
from ireebench_async.testbed.stand_in import write_module
from tests.helpers import MATMUL, STAND_IN


def module(name, latency_us):
    return write_module(Path(name), latency_us=latency_us, hold_ms=1)


@pytest.fixture
def on_a_phone(lab):
    lab.add_phone(tools=STAND_IN)
    return {"devices_file": lab.devices_file()}


async def test_run_read_and_replay():
    (result,) = await api.run([MATMUL], launches=1, out="run")
    assert result.verified
    assert api.read_results("run") == [result]
    (again,) = await api.replay("run", "matmul")
    assert again.fingerprint == result.fingerprint
    with pytest.raises(api.UsageError):
        await api.run(["missing.onnx"])


async def test_ab_and_bisect(on_a_phone):
    builds = [module("0.vmfb", 1000), module("1.vmfb", 1500), module("2.vmfb", 1500)]
    (comparison,) = await api.ab(*builds[:2], **on_a_phone)
    assert comparison.verdict == "slower"
    assert await api.bisect(builds, **on_a_phone) == ["1.vmfb"]
    builds[2].write_text("broken")
    with pytest.raises(api.IreebenchError, match="newest build is broken"):
        await api.bisect(builds, **on_a_phone)


async def test_nightly_keeps_the_history_off_the_loop_that_renews_leases(on_a_phone, monkeypatch):
    threads = set()
    connect = sqlite3.connect

    def noting_the_thread(*arguments, **options):
        threads.add(threading.current_thread())
        return connect(*arguments, **options)

    monkeypatch.setattr(sqlite3, "connect", noting_the_thread)
    confirmed = []
    for latency_us in (1000, 1500):
        sources = [module("m.vmfb", latency_us)]
        verdict = await api.nightly(sources, history="h.db", launches=3, **on_a_phone)
        confirmed.append(len(verdict.confirmed))
    assert confirmed == [0, 1]
    assert threads
    assert threading.current_thread() not in threads
