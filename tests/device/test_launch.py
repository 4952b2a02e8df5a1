"""The launch, on this machine's own shell."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, LeaseLost
from ireebench_async.core.events import Output
from ireebench_async.device import launch as launch_module
from ireebench_async.device.launch import launch, split_sections
from tests.device.stand_ins import host_profile, local_session


async def run(session, script, **keywords):
    return await launch(session, "case", ["sh", "-c", script], (), {}, **keywords)


@given(st.binary(), st.dictionaries(st.sampled_from(["a", "b", "c"]), st.binary()))
def test_sections_are_found_by_name_whatever_they_hold(stdout, sections):
    divider = "%0123456789abcdef:"
    parts = [f"{divider}{name}\n".encode() + body for name, body in sections.items()]
    assert split_sections(stdout + b"".join(parts), divider) == (stdout, sections)


async def test_the_watcher_and_the_journal_get_only_the_tools_output(monkeypatch, request):
    request.getfixturevalue("needs")("/usr/bin/time")
    events = []
    watched = {"stdout": b"", "stderr": b""}

    def watch(stream, data):
        watched[stream] += data

    profile = host_profile(memory_meter="gnu")
    async with local_session(monkeypatch, profile, events=events) as session:
        await run(session, "echo out; echo err >&2; exit 1", watch=watch)
    journalled = [(event.stream, event.text) for event in events if isinstance(event, Output)]
    assert sorted(journalled) == [("stderr", "err\n"), ("stdout", "out\n")]
    assert watched["stdout"] == b"out\n"


@pytest.mark.parametrize(
    ("script", "cause", "message"),
    [
        ("echo last >&2; kill -SEGV $$", Cause.CRASH, "^was killed by SIGSEGV: last$"),
        ("kill -KILL $$", Cause.CRASH, "^was killed by SIGKILL: usually the out-of-memory killer$"),
        ("/etc/passwd", Cause.TOOL_FAILED, "^cannot be started: .*noexec"),
        ("yes", Cause.TOOL_FAILED, "^it printed more than 1.0 kB"),
    ],
)
async def test_a_bad_ending_costs_the_case(script, cause, message, monkeypatch):
    monkeypatch.setattr(launch_module, "MAX_OUTPUT_BYTES", 1000)
    async with local_session(monkeypatch) as session:
        with pytest.raises(CaseError, match=message) as raised:
            await run(session, script)
    assert raised.value.cause == cause


async def test_a_hang_is_a_timeout(monkeypatch):
    async with local_session(monkeypatch, timeout=0.1) as session:
        with pytest.raises(CaseError, match=r"^timed out after 0\.1 s"):
            await run(session, "sleep 30")


async def test_a_high_status_that_is_no_signal_is_the_tools_own(monkeypatch):
    async with local_session(monkeypatch) as session:
        assert (await run(session, "exit 255")).done.status == 255


async def test_the_tool_is_not_started_without_the_lease(monkeypatch):
    started = Path("started").absolute()
    async with local_session(monkeypatch) as session:
        Path("lease/hold.2").touch()
        with pytest.raises(LeaseLost, match="took over"):
            await run(session, f": >{started}")
    assert not started.exists()


async def test_a_launch_that_ends_without_the_lease_is_refused(monkeypatch):
    async with local_session(monkeypatch) as session:
        with pytest.raises(LeaseLost, match="took over"):
            await run(session, f": >{session.lease.folder}/hold.2")


async def test_a_launch_renews_the_lease(monkeypatch):
    async with local_session(monkeypatch, host_profile(boot_id="this-boot")) as session:
        beat = Path(f"lease/beat.{session.lease.token}")
        beat.write_text("")
        await run(session, "true")
        assert beat.read_text().startswith("this-boot ")


async def test_a_work_folder_that_has_gone_is_named(monkeypatch):
    async with local_session(monkeypatch) as session:
        shutil.rmtree(session.store.folder)
        with pytest.raises(LeaseLost, match="its work folder has gone"):
            await run(session, "true")
