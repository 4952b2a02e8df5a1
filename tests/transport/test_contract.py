"""What every transport promises, against a real shell, a real adbd and a real sshd."""

import random
import socket
from itertools import pairwise
from pathlib import Path
from shlex import quote
from types import SimpleNamespace

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceError, DeviceLost
from ireebench_async.testbed.devices import free_port, listens
from ireebench_async.transport.connections import Connections
from ireebench_async.transport.shell import MarkedStream, words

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


@pytest.fixture(params=["local", "adb", "ssh", "ssh-tcsh-noisy-one-session"])
async def end(request, tmp_path, needs):
    machine, folder, entry = None, str(tmp_path), {"transport": "local"}
    if request.param != "local":
        lab = request.getfixturevalue("lab")
        if request.param == "adb":
            machine, folder = lab.add_phone(), "/data/local/tmp"
        elif request.param == "ssh":
            machine, folder = lab.add_host(), "/home/lab"
        else:
            needs("tcsh")
            (lab.root / "banner").write_bytes(b"Willkommen bei M\xfcller\n")
            machine, folder = (
                lab.add_host(shell="/bin/tcsh", sshd=f"MaxSessions 1\nBanner {lab.root}/banner"),
                "/home/lab",
            )
            (machine.root / ".tcshrc").write_text(
                "echo welcome\nsetenv PATH /nowhere\nsetenv LC_ALL de_DE.UTF-8\n"
            )
        entry = machine.entry
    connections = Connections()
    transport = connections.transport(Device(name="d", env={"GREETING": "a $b"}, **entry))
    await transport.connect()
    yield SimpleNamespace(transport=transport, run=transport.run, folder=folder, machine=machine)
    await connections.__aexit__()


async def test_statuses_are_true_and_streams_are_bytes(end):
    done = await end.run("printf 'out\\377'; printf err >&2; exit 7")
    assert (done.status, done.stdout, done.stderr) == (7, b"out\xff", b"err")
    assert (await end.run("sh -c 'kill -SEGV $$'")).status == 139
    assert (await end.run("if (")).status != 0
    assert (await end.run('echo "$LC_ALL $GREETING"')).stdout == b"C a $b\n"


async def test_arguments_arrive_as_typed(end):
    done = await end.run(words(["printf", "%s|", *AWKWARD]))
    assert done.stdout.decode() == "|".join(AWKWARD) + "|"


async def test_files_travel_whole_under_any_name(end, tmp_path):
    for name in AWKWARD:
        content = random.Random(name).randbytes(3_000_000 if name == "a b" else len(name) - 1)
        Path("source").write_bytes(content)
        await end.transport.put(Path("source"), f"{end.folder}/{name}")
        assert int((await end.run(f"wc -c <{quote(f'{end.folder}/{name}')}")).stdout) == len(
            content
        )
        await end.transport.get(f"{end.folder}/{name}", Path("back"))
        assert Path("back").read_bytes() == content


async def test_a_refused_transfer_is_not_a_lost_device(end):
    Path("source").write_bytes(bytes(5_000_000))
    for transfer in (
        end.transport.put(Path("source"), "/proc/none/x"),
        end.transport.get("/none", Path("back")),
    ):
        with pytest.raises(DeviceError) as raised:
            await transfer
        assert not isinstance(raised.value, DeviceLost)


async def test_output_streams_and_cancelling_kills_the_group(end):
    seen = []

    def on_output(_, data):
        seen.extend(data.split())
        if len(seen) == 2:
            scope.cancel()

    with anyio.CancelScope() as scope:
        await end.run("sleep 300 & echo $!; sh -c 'echo $$; exec sleep 300'", on_output=on_output)
    alive = "; ".join(f"grep -s sleep /proc/{int(pid)}/cmdline" for pid in seen)
    with anyio.fail_after(20):
        while (await end.run(alive)).stdout:
            await anyio.sleep(0.05)
    assert len(seen) == 2


async def test_a_flood_keeps_its_start_and_end_in_bounded_memory(end):
    done = await end.run("echo first; yes | head -c 20000000; echo last")
    assert done.stdout.startswith(b"first") and done.stdout.endswith(b"last\n")
    assert len(done.stdout) < 3_000_000


async def test_more_commands_at_once_than_sshd_has_sessions(end):
    outputs = []

    async def one(number):
        outputs.append(int((await end.run(f"sleep 0.5; echo {number}")).stdout))

    async with anyio.create_task_group() as group:
        for number in range(12):
            group.start_soon(one, number)
    assert sorted(outputs) == list(range(12))


async def test_a_forward_reaches_the_device_and_is_removed(end):
    port = free_port()
    serve = f"import socket; socket.create_server(('127.0.0.1', {port})).accept()[0].send(b'hello')"

    def read(local):
        with socket.create_connection(("127.0.0.1", local), 5) as connection:
            return connection.recv(5)

    async with anyio.create_task_group() as group, end.transport.forward(port) as local:
        group.start_soon(end.run, words(["/usr/bin/python3", "-c", serve]))
        with anyio.fail_after(30):
            while f":{port:04X} " not in (await end.run("cat /proc/net/tcp")).text:
                await anyio.sleep(0.05)
        assert await anyio.to_thread.run_sync(read, local) == b"hello"
    assert not listens("127.0.0.1", local)


async def test_death_in_mid_command_is_never_a_status(end):
    with pytest.raises(DeviceLost):
        if end.machine:
            await end.run("echo up; sleep 300", on_output=lambda *_: end.machine.kill())
        else:
            await end.run("kill -KILL 0")


@given(st.binary(max_size=60), st.lists(st.integers(0, 90), max_size=8))
def test_the_marker_is_found_however_the_bytes_are_split(output, cuts):
    whole, stream = output + b"%0123abcd:42\nlater", MarkedStream(b"%0123abcd:")
    edges = [0, *sorted(cuts), len(whole)]
    assert b"".join(stream.feed(whole[a:b]) for a, b in pairwise(edges)) == output
    assert stream.trailer == b"42"
