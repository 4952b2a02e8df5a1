"""Devices that are wiped, full or tampered with in mid-sweep."""

import os
import secrets
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from ireebench_async.core.errors import DeviceError, LeaseLost
from ireebench_async.device.lease import Lease, Reservation
from ireebench_async.device.leftovers import end_stranded_shells
from ireebench_async.device.undo import Undo
from ireebench_async.testbed.phone import write
from ireebench_async.transport.local import LocalTransport
from ireebench_async.transport.shell import SHELL_MARK
from tests.device.stand_ins import host_profile, local_session
from tests.helpers import (
    CPUFREQ,
    SIMULATED,
    STAND_IN,
    clock_files,
    lower_limits,
    modules,
    phone_with,
    tools_with,
    wait_for_tool,
)

PIN = [*SIMULATED, "--pin-cpu-freq"]


def wiping(pattern, launch):
    """Tools that remove `pattern` during one of their launches."""
    count = "echo >>/dev/shm/n"
    wipe = f'[ $(wc -l </dev/shm/n) != {launch} ] || {{ "$real" "$@"; rm -rf {pattern}; exit; }}'
    return tools_with(f"{count}; {wipe}")


@pytest.mark.parametrize("launch", [1, 3])
def test_a_wiped_phone_gets_its_own_clocks_back(lab, cli, launch):
    phone = lab.add_phone(tools=wiping("/data/local/tmp/*", launch))
    before = clock_files(phone)
    assert all(result["pinned"] for result in cli.sweep(*modules(3), *PIN).results)
    assert clock_files(phone) == before


def test_a_wiped_work_folder_is_pushed_again(lab, cli):
    lab.add_phone(tools=wiping("/data/local/tmp/ireebench-work", 1))
    assert [result["status"] for result in cli.sweep(*modules(3), *SIMULATED).results] == ["ok"] * 3


def killed_while_pinned(cli, phone):
    run = cli.start(*modules(hold_ms=200_000), *PIN)
    wait_for_tool(phone)
    run.process.kill()
    run.wait(-signal.SIGKILL)
    assert "2802000" in lower_limits(phone)


def wipe(phone):
    for folder in (phone.root / "data/local/tmp").iterdir():
        shutil.rmtree(folder)


@pytest.mark.parametrize("command", ["clean", "doctor"])
def test_the_controller_restores_what_a_killed_sweep_left_on_a_wiped_phone(lab, cli, command):
    phone = lab.add_phone(tools=STAND_IN)
    before = clock_files(phone)
    killed_while_pinned(cli, phone)
    wipe(phone)
    assert "that a sweep had left pinned" in cli(command, *cli.devices).stdout
    assert clock_files(phone) == before


def test_pins_that_nobody_has_a_record_of_are_named(lab, cli, own_cache):
    phone = lab.add_phone(tools=STAND_IN)
    killed_while_pinned(cli, phone)
    wipe(phone)
    shutil.rmtree(own_cache)
    for command in ("clean", "doctor"):
        findings = cli(command, *cli.devices, "--json").json
        (warning,) = (
            each for each in findings if each["status"] != "ok" and each["check"] == "clocks"
        )
        assert "pinned, and there is no record" in warning["detail"]


def test_an_old_record_does_not_undo_what_the_owner_has_set_since(lab, cli, own_cache):
    phone = lab.add_phone(tools=STAND_IN)
    killed_while_pinned(cli, phone)
    shutil.copytree(own_cache / "originals", "stale")
    cli("clean", *cli.devices)  # as another controller would
    shutil.copytree("stale", own_cache / "originals", dirs_exist_ok=True)
    for path in (phone.root / CPUFREQ).glob("*/scaling_min_freq"):
        path.write_text("500000\n")
    cli("clean", *cli.devices)
    assert lower_limits(phone) == {"500000"}
    assert not list(own_cache.glob("originals/*"))


@pytest.mark.parametrize("filler", ["ireebench-work/tmp/ours", "theirs"])
def test_clean_restores_the_clocks_of_a_full_phone(lab, cli, filler):
    phone = lab.add_phone(phone_with(storage_mb=8), tools=STAND_IN)
    before = clock_files(phone)
    killed_while_pinned(cli, phone)
    storage = phone.root / "data/local/tmp"
    for bundle in storage.glob("ireebench-work/store/*/"):
        shutil.rmtree(bundle)
    with pytest.raises(OSError, match="No space"):
        (storage / filler).write_bytes(bytes(9 << 20))
    cli("clean", *cli.devices)
    assert clock_files(phone) == before


@pytest.mark.parametrize("shell", ["sh", "bash"])
async def test_no_write_follows_a_link_in_the_lease_folder(monkeypatch, shell):
    victims = Path("victims").absolute()
    write(victims / "file", "precious")
    Path("lease").mkdir()
    Path("lease/hold.1").symlink_to(victims / "dangling")
    async with local_session(monkeypatch, shell=shell) as session:
        token = session.lease.token
        for name in ("free.1", "reserved", f"undo.{token}"):
            Path("lease", name).symlink_to(victims / "file")
        Path("lease/undo").symlink_to(victims)
        await session.changes.record([Undo("forward", "1")])
        await session.lease.reserve(Reservation("me", "", 0))
    assert {path.name: path.read_text() for path in victims.iterdir()} == {"file": "precious"}
    assert Path("lease/free.1").read_text() == ""


async def test_a_heartbeat_and_a_lease_refuse_a_link(monkeypatch):
    write(Path("victims/file"), "precious")
    async with local_session(monkeypatch) as session:
        beat = Path(f"lease/beat.{session.lease.token}")
        beat.unlink()
        beat.symlink_to("../victims/file")
        with pytest.raises(LeaseLost):
            await session.lease.beat()
        shutil.rmtree("lease")
        Path("lease").symlink_to("victims")
        with pytest.raises(DeviceError, match="is a link"):
            await Lease(session.transport, session.profile, "").acquire(0, print)
    assert {path.name: path.read_text() for path in Path("victims").iterdir()} == {
        "file": "precious"
    }


def test_a_held_phone_is_not_asked_what_may_reboot_it(lab, cli, own_cache):
    image = phone_with(scripts={"cmd": "#!/system/bin/sh\necho asked >>/data/local/tmp/asked"})
    phone = lab.add_phone(image, tools=STAND_IN)
    asked = phone.root / "data/local/tmp/asked"
    holder = cli.start(*modules(hold_ms=200_000), *SIMULATED).until("case_started")
    on_gpu = ["m0.vmfb", "--driver=gpu", *cli.devices]
    assert "may be short" in cli(*on_gpu, "--dry-run").stderr
    cli(*on_gpu, "--skip-busy")
    assert not asked.exists()
    holder.process.terminate()
    holder.wait(143)
    cli(*on_gpu, "--dry-run")
    assert asked.exists()


async def test_a_shell_that_a_cut_link_stranded_is_ended_and_another_runs_is_not():
    def stranded(mark):
        return subprocess.Popen(["sleep", "600"], env={**os.environ, SHELL_MARK: mark})

    family = secrets.token_hex(4)
    transport = LocalTransport({})
    transport.family = family
    with stranded(f"{family}00000000") as ours, stranded(secrets.token_hex(8)) as theirs:
        try:
            await end_stranded_shells(transport, host_profile())
            assert ours.wait(10) == -signal.SIGKILL
            assert theirs.poll() is None
            assert transport.mark.startswith(family)
        finally:
            ours.kill()
            theirs.kill()
