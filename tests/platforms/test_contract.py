"""What every platform must do. Each needs a reply to the probe in samples/NAME.txt.

The three that are there were written to the form of real replies, and not taken from machines.
"""

import hashlib
import re
import secrets
import subprocess
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import anyio
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.device import Device
from ireebench_async.core.events import Reporter
from ireebench_async.core.hardware import Profile
from ireebench_async.device import leftovers
from ireebench_async.device.gpu import find_gpus
from ireebench_async.device.probe import parse_probe, probe, probe_script
from ireebench_async.instruments.sensors import parse_reading
from ireebench_async.platforms.base import Platform, SocketState
from ireebench_async.platforms.reply import ProbeReply
from ireebench_async.platforms.table import PLATFORMS, controller_platform, platform_of
from ireebench_async.support.tasks import background
from ireebench_async.testbed.devices import free_port
from ireebench_async.transport.base import Transport
from ireebench_async.transport.connections import Connections
from tests.device.stand_ins import Answering

every_platform = pytest.mark.parametrize("platform", PLATFORMS.values(), ids=PLATFORMS)


def sample(platform):
    return Path(__file__).with_name("samples").joinpath(f"{platform.name}.txt").read_bytes()


@every_platform
def test_a_sample_is_recognised_by_its_own_platform_and_no_other(platform):
    reply = ProbeReply(sample(platform))
    assert [other for other in PLATFORMS.values() if other.recognises(reply)] == [platform]


@every_platform
def test_a_sample_gives_a_whole_profile_that_can_be_stored(platform):
    profile = parse_probe(sample(platform))
    assert platform_of(profile) is platform
    for field in ("model", "os_build", "boot_id", "home", "hostname", "memory_bytes"):
        assert getattr(profile, field), field
    assert profile.cpu.online
    assert profile.cpu.arch in profile.abis
    assert "programs" in profile.properties
    assert msgspec.json.decode(msgspec.json.encode(profile), type=Profile) == profile


@every_platform
@given(chance=st.randoms())
def test_a_reply_with_lines_missing_still_gives_a_profile(platform, chance):
    lines = [line for line in sample(platform).splitlines() if chance.random() < 0.7]
    assert platform.read_profile(ProbeReply(b"\n".join(lines))).platform == platform.name


@every_platform
async def test_tools_that_fail_leave_each_gpu_a_back_end_or_a_reason(platform):
    device = Device(name="d", transport="local")
    profile = parse_probe(sample(platform))
    gpus = await find_gpus(Answering(), device, profile, Reporter([].append), thorough=True)
    assert [gpu for gpu in gpus if not gpu.backend and not gpu.reason] == []


@every_platform
def test_its_wheels_are_those_of_a_platform_that_has_some(platform):
    if platform.wheels_from is not None:
        assert PLATFORMS[platform.wheels_from].wheel_tags("aarch64")


def scripts_of(platform):
    scripts = [
        probe_script(),
        platform.clock_script,
        platform.free_space_script,
        platform.sensor_services,
        f"{platform.stat_command} file",
        f"{platform.sha256_command} <file",
        leftovers.kill_script(parse_probe(sample(platform)), "mark"),
        *(platform.sockets_script(20000, state) for state in get_args(SocketState)),
        *(root.wrap("id -u") for root in platform.ways_to_root),
        platform.log_command or "",
    ]
    if platform.screen:
        screen = platform.screen
        scripts += [screen.query, *screen.ways_off, screen.turn_on, screen.keep_awake]
    return "\n".join(scripts)


@every_platform
def test_its_scripts_parse(platform):
    subprocess.run(["sh", "-n"], input=scripts_of(platform), text=True, check=True)


@every_platform
def test_its_scripts_are_posix(platform, needs):
    needs("shellcheck")
    # The scripts set variables for one another.
    unused_or_unset = "SC2034,SC2154"
    argv = ["shellcheck", "--shell=sh", "--severity=warning", f"--exclude={unused_or_unset}", "-"]
    subprocess.run(argv, input=scripts_of(platform), text=True, check=True)


@dataclass
class Machine:
    transport: Transport
    profile: Profile
    platform: Platform
    folder: str

    async def output(self, script):
        return await self.transport.check(
            f"cd {self.folder} || exit\n{script}", "the test's script"
        )


@pytest.fixture(
    params=[
        "local",
        pytest.param("host", marks=pytest.mark.slow),
        pytest.param("phone", marks=pytest.mark.slow),
    ]
)
def device(request, tmp_path):
    if request.param == "local":
        return Device(name="local", transport="local", workdir=str(tmp_path))
    lab = request.getfixturevalue("lab")
    if request.param == "host":
        return Device(name="host", workdir="/tmp", **lab.add_host().entry)
    return Device(name="phone", workdir="/data/local/tmp", **lab.add_phone().entry)


@asynccontextmanager
async def reached(device):
    async with Connections() as connections:
        transport = connections.transport(device)
        await transport.connect()
        profile = await probe(transport)
        yield Machine(transport, profile, platform_of(profile), device.workdir)


async def test_a_real_machine_is_recognised(device):
    expected = {"local": controller_platform().name, "host": "linux", "phone": "android"}
    async with reached(device) as machine:
        assert machine.profile.platform == expected[device.name]
        assert machine.profile.cpu.online
        assert machine.profile.boot_id


async def test_its_commands_for_files_tell_the_truth(device):
    async with reached(device) as machine:
        platform = machine.platform
        await machine.output("printf abc >'a file'")
        listed = await machine.output(f"{platform.stat_command} 'a file'")
        digest = await machine.output(f"{platform.sha256_command} <'a file'")
        blocks, block_bytes = (await machine.output(platform.free_space_script)).split()
        free_kilobytes = await machine.output("df -Pk . | awk 'NR == 2 { print $4 }'")
    size, changed, modified, name = listed.strip().split("|")
    assert (size, name) == ("3", "a file")
    assert changed
    assert int(modified) == pytest.approx(time.time(), abs=60)
    assert digest.split()[0] == hashlib.sha256(b"abc").hexdigest()
    assert int(blocks) * int(block_bytes) == pytest.approx(int(free_kilobytes) * 1024, rel=0.2)


async def test_its_clock_counts_whole_seconds(device):
    async with reached(device) as machine:
        read = f"{machine.platform.clock_script}; echo $now"
        started = time.monotonic()
        first, second = map(int, (await machine.output(f"{read}; sleep 1; {read}")).split())
        assert 1 <= second - first <= time.monotonic() - started + 1


async def test_marked_processes_are_found_with_their_ports_and_killed(device, request):
    request.getfixturevalue("needs")("toybox")
    mark = secrets.token_hex(8)
    port = free_port()
    listen = f"{leftovers.MARK}={mark}-1 /usr/bin/toybox nc -s 127.0.0.1 -p {port} -l"
    async with reached(device) as machine, background(lambda: machine.transport.run(listen)):

        async def sockets(mark, state):
            transport = machine.transport
            return await leftovers.marked_sockets(transport, machine.profile, mark, port, state)

        with anyio.fail_after(30):
            while not await sockets(mark, "LISTEN"):
                await anyio.sleep(0.05)
        assert await sockets(mark, "LISTEN") == [True]
        assert await sockets(mark, "ESTABLISHED") == []
        assert await sockets(f"{mark}-2", "LISTEN") == [False]

        await machine.output(leftovers.kill_script(machine.profile, f"{mark}-2"))
        assert await sockets(mark, "LISTEN") == [True]
        await machine.output(leftovers.kill_script(machine.profile, mark))
        assert await sockets(mark, "LISTEN") == []


async def test_its_signal_names_are_the_shells(device):
    async with reached(device) as machine:
        names = machine.platform.signal_names or {}
        printed = await machine.output("; ".join(f"kill -l {number}" for number in names))
    assert [f"SIG{name}" for name in printed.split()] == list(names.values())


async def test_a_phone_has_root_sensor_services_a_screen_and_a_writable_lease_folder(lab):
    device = Device(name="phone", workdir="/data/local/tmp", **lab.add_phone().entry)
    async with reached(device) as machine:
        platform = machine.platform
        users = [await machine.transport.run(way.wrap("id -u")) for way in platform.ways_to_root]
        assert "0" in [user.text.strip() for user in users]
        services = await machine.output(platform.sensor_services)
        assert parse_reading(services, platform).battery == 100
        screen = platform.screen
        assert re.search(screen.lit, await machine.output(f"{screen.turn_on}; {screen.query}"))
        assert re.search(screen.dark, await machine.output(f"{screen.ways_off[0]}; {screen.query}"))
        await machine.output(f"mkdir {platform.lease_folder}")
