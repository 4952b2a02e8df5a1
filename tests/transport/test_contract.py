"""What every transport promises, against a real shell, a real adbd and a real sshd."""

import random
import socket
from pathlib import Path
from shlex import quote

import anyio
import pytest

from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceError, DeviceLost
from ireebench_async.support.tasks import gather
from ireebench_async.testbed.devices import free_port, listens
from ireebench_async.transport.connections import Connections
from ireebench_async.transport.shell import words
from tests.helpers import only_the_program_logs_in

AWKWARD = [
    "a b",
    "it's",
    '"q"',
    "$HOME `id` $(id)",
    "模型 é",
    "back\\slash\\n",
    "*",
    "-n",
    "a\nb",
    "a,b;c!",
]


def add_difficult_host(lab):
    """tcsh, a noisy start-up file, a Latin-1 banner, and one session for each connection."""
    banner = lab.root / "banner"
    banner.write_bytes(b"Willkommen bei M\xfcller\n")
    host = lab.add_host(shell="/bin/tcsh", sshd=f"MaxSessions 1\nBanner {banner}")
    start_up = "echo welcome\nsetenv PATH /nowhere\nsetenv LC_ALL de_DE.UTF-8\n"
    (host.root / ".tcshrc").write_text(start_up)
    return host


SSH_KINDS = ["ssh", "ssh-tcsh-noisy-one-session"]


@pytest.fixture(params=["local", "adb", *SSH_KINDS, *(f"{kind}-program" for kind in SSH_KINDS)])
def machine(request, needs, monkeypatch):
    """None is the controller itself."""
    if request.param.endswith("-program"):
        only_the_program_logs_in(monkeypatch)
    if request.param == "local":
        return None
    lab = request.getfixturevalue("lab")
    if request.param == "adb":
        return lab.add_phone()
    if request.param in ("ssh", "ssh-program"):
        return lab.add_host()
    needs("tcsh")
    return add_difficult_host(lab)


@pytest.fixture
def folder(machine, tmp_path):
    """One that the machine can write in."""
    if machine is None:
        return tmp_path
    return {"adb": "/data/local/tmp", "ssh": "/home/lab"}[machine.entry["transport"]]


@pytest.fixture
async def transport(machine):
    entry = machine.entry if machine else {"transport": "local"}
    async with Connections() as connections:
        transport = connections.transport(Device(name="d", env={"GREETING": "a $b"}, **entry))
        await transport.connect()
        yield transport


async def test_statuses_are_true_and_streams_are_bytes(transport):
    done = await transport.run("printf 'out\\377'; printf err >&2; exit 7")
    assert (done.status, done.stdout, done.stderr) == (7, b"out\xff", b"err")
    assert (await transport.run("sh -c 'kill -SEGV $$'")).status == 139
    assert (await transport.run("if (")).status != 0
    assert (await transport.run('echo "$LC_ALL $GREETING"')).stdout == b"C a $b\n"


async def test_arguments_arrive_as_typed(transport):
    done = await transport.run(words(["printf", "%s|", *AWKWARD]))
    assert done.stdout.decode() == "|".join(AWKWARD) + "|"


async def test_files_travel_whole_under_any_name(transport, folder):
    for name in AWKWARD:
        size = 3_000_000 if name == "a b" else len(name) - 1  # so "*" is an empty file
        content = random.Random(name).randbytes(size)
        Path("source").write_bytes(content)
        on_device = f"{folder}/{name}"

        await transport.put(Path("source"), on_device)
        counted = await transport.run(f"wc -c <{quote(on_device)}")
        assert int(counted.stdout) == size
        await transport.get(on_device, Path("back"))
        assert Path("back").read_bytes() == content


async def test_a_refused_transfer_is_not_a_lost_device(transport):
    Path("source").write_bytes(bytes(5_000_000))
    with pytest.raises(DeviceError) as put:
        await transport.put(Path("source"), "/proc/none/x")
    assert not isinstance(put.value, DeviceLost)
    with pytest.raises(DeviceError) as get:
        await transport.get("/none", Path("back"))
    assert not isinstance(get.value, DeviceLost)


async def test_output_streams_and_cancelling_kills_the_group(transport):
    pids = []

    def on_output(_, data):
        pids.extend(map(int, data.split()))
        if len(pids) == 2:
            scope.cancel()

    two_sleepers = "sleep 300 & echo $!; sh -c 'echo $$; exec sleep 300'"
    with anyio.CancelScope() as scope:
        await transport.run(two_sleepers, on_output=on_output)
    assert len(pids) == 2
    list_survivors = "; ".join(f"grep -s sleep /proc/{pid}/cmdline" for pid in pids)
    with anyio.fail_after(20):
        while (await transport.run(list_survivors)).stdout:
            await anyio.sleep(0.05)


async def test_a_flood_keeps_its_start_and_end_in_bounded_memory(transport):
    done = await transport.run("echo first; yes | head -c 20000000; echo last")
    assert done.stdout.startswith(b"first")
    assert done.stdout.endswith(b"last\n")
    assert len(done.stdout) < 3_000_000


async def test_more_commands_at_once_than_sshd_has_sessions(transport):
    async def echo(number):
        done = await transport.run(f"sleep 0.5; echo {number}")
        return int(done.stdout)

    assert await gather(echo, range(12)) == list(range(12))


async def test_a_forward_reaches_the_device_and_is_removed(transport):
    port = free_port()
    serve = (
        "import socket\n"
        f"connection, _ = socket.create_server(('127.0.0.1', {port})).accept()\n"
        "connection.send(b'hello')"
    )

    def read(local):
        with socket.create_connection(("127.0.0.1", local), 5) as connection:
            return connection.recv(5)

    async with anyio.create_task_group() as group, transport.forward(port) as local:
        group.start_soon(transport.run, words(["/usr/bin/python3", "-c", serve]))
        with anyio.fail_after(30):
            while f":{port:04X} " not in (await transport.run("cat /proc/net/tcp")).text:
                await anyio.sleep(0.05)
        assert await anyio.to_thread.run_sync(read, local) == b"hello"
    assert not listens("127.0.0.1", local)


async def test_death_in_mid_command_is_never_a_status(transport, machine):
    with pytest.raises(DeviceLost):
        if machine:
            await transport.run("echo up; sleep 300", on_output=lambda *_: machine.kill())
        else:
            await transport.run("kill -KILL 0")
