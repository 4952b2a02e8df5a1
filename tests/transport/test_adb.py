"""adb's protocols, against recorded bytes. No test here opens a socket."""

import re
import struct
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.errors import DeviceError, DeviceLost, UsageError
from ireebench_async.transport.adb import AdbChannel, AdbTransport, explain_state
from ireebench_async.transport.adb_server import (
    AdbServer,
    AdbSocket,
    Attached,
    parse_devices,
    server_address,
)
from tests.helpers import data_files

STDOUT = 1
STDERR = 2
EXIT = 3
WINDOW_SIZE = 5
ACCEPTED = b"OKAYOKAY"  # the choice of a phone, and then the service


class Wire:
    """A reader that delivers these pieces and then ends, and a writer that keeps what it gets."""

    def __init__(self, *pieces):
        self._pieces = [piece for piece in pieces if piece]
        self.sent = b""

    async def read(self, _):
        return self._pieces.pop(0) if self._pieces else b""

    async def readexactly(self, count):
        data = b"".join(self._pieces)
        if len(data) < count:
            raise EOFError
        self._pieces = [data[count:]]
        return data[:count]

    def write(self, data):
        self.sent += data

    async def drain(self):
        pass

    def close(self):
        pass

    def get_extra_info(self, name):
        return None


class RecordedServer(AdbServer):
    """Each connection gets the next wire."""

    def __init__(self, wires):
        super().__init__()
        self._wires = iter(wires)

    async def _dial(self):
        wire = next(self._wires)
        return AdbSocket(wire, wire)


def phone(*wires, serial="S"):
    return AdbTransport(RecordedServer(wires), serial, {})


def channel(*pieces):
    wire = Wire(*pieces)
    return AdbChannel(AdbSocket(wire, wire))


def text(message):
    return b"%04x%s" % (len(message), message)


def shell_packet(kind, data):
    return struct.pack("<BI", kind, len(data)) + data


def sync_packet(kind, data=b""):
    return kind + struct.pack("<I", len(data)) + data


@data_files("tools/adb-devices/*")
def test_real_device_listings(path):
    listing = path.read_text()
    chatter = re.compile(r"\*|List|adb server")
    lines = [line for line in listing.splitlines() if line.strip() and not chatter.match(line)]
    for attached, line in zip(parse_devices(listing), lines, strict=True):
        assert line.startswith(attached.serial)
        assert attached.serial == attached.serial.strip()


def test_serials_and_states_may_hold_spaces():
    listing = (
        "* daemon started\n"
        "A (2)._tcp  device model:Pixel_8\n"
        "B\tunauthorized usb:1\n"
        "C no permissions; see x\n"
    )
    assert parse_devices(listing) == [
        Attached("A (2)._tcp", "device", "Pixel_8"),
        Attached("B", "unauthorized", None),
        Attached("C", "no permissions", None),
    ]


def test_a_known_state_comes_with_advice_and_any_other_with_its_first_line():
    advice = explain_state("device unauthorized.\nThis adb server's ...")
    assert "accept the USB debugging prompt" in advice
    assert explain_state("something new\nand more") == "something new"


@pytest.fixture
def address_with(monkeypatch):
    for name in ("ADB_SERVER_SOCKET", "ANDROID_ADB_SERVER_ADDRESS", "ANDROID_ADB_SERVER_PORT"):
        monkeypatch.delenv(name, raising=False)

    def address(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return server_address()

    return address


@pytest.mark.parametrize(
    ("spec", "address"),
    [
        ("", ("127.0.0.1", 5037)),
        ("tcp:99", ("127.0.0.1", 99)),
        ("tcp:box:99", ("box", 99)),
        ("tcp:[::1]:99", ("::1", 99)),
        ("localfilesystem:adb.sock", "adb.sock"),
        ("localabstract:adb", "\0adb"),
    ],
)
def test_the_servers_socket_is_read_as_adb_reads_it(address_with, spec, address):
    assert address_with(ADB_SERVER_SOCKET=spec) == address


def test_a_host_and_port_may_be_set_apart(address_with):
    address = address_with(ANDROID_ADB_SERVER_ADDRESS="box", ANDROID_ADB_SERVER_PORT="99")
    assert address == ("box", 99)
    with pytest.raises(UsageError, match="cannot read 'tcp:box:many'"):
        address_with(ANDROID_ADB_SERVER_PORT="many")


@given(
    st.lists(st.tuples(st.sampled_from([STDOUT, STDERR, WINDOW_SIZE]), st.binary(max_size=9))),
    st.lists(st.integers(0, 100), max_size=8),
)
async def test_each_stream_arrives_whole_however_the_bytes_are_split(packets, cuts):
    sent = {STDOUT: b"", STDERR: b"", WINDOW_SIZE: b""}
    wire = b""
    for kind, data in packets:
        sent[kind] += data
        wire += shell_packet(kind, data)
    edges = [0, *sorted(cuts), len(wire)]
    shell = channel(*(wire[start:end] for start, end in pairwise(edges)))

    received = {"stdout": b"", "stderr": b""}
    with pytest.raises(DeviceLost, match="the adb connection closed"):
        while True:
            stream, data = await shell.receive()
            received[stream] += data
    assert received == {"stdout": sent[STDOUT], "stderr": sent[STDERR]}


async def test_packets_that_are_already_here_are_joined_and_come_before_the_exit():
    shell = channel(
        shell_packet(STDOUT, b"a") + shell_packet(STDOUT, b"b") + shell_packet(EXIT, b"\0")
    )
    assert await shell.receive() == ("stdout", b"ab")
    with pytest.raises(DeviceLost, match="its shell was killed"):
        await shell.receive()


@pytest.mark.parametrize(
    ("reply", "kind", "message"),
    [
        (b"FAIL" + text(b"device offline"), DeviceLost, "Replug the cable"),
        (ACCEPTED + text(b"cmd,stat_v2"), DeviceError, "needs Android 10 or later"),
        (b"HTTP/1.1 400", DeviceError, "is not an adb server"),
        (b"OK", DeviceLost, "the adb connection closed"),
    ],
)
async def test_a_failed_connect_says_why_and_whether_to_try_again(reply, kind, message):
    with pytest.raises(DeviceError, match=message) as raised:
        await phone(Wire(reply)).connect()
    assert raised.type is kind


async def test_a_network_phone_that_the_server_lacks_is_connected():
    connecting = Wire(b"OKAY" + text(b"connected to phone:5555"))
    await phone(
        Wire(b"FAIL" + text(b"device not found")),
        Wire(b"FAIL" + text(b"no such device")),
        connecting,
        Wire(ACCEPTED + text(b"shell_v2")),
        serial="phone:5555",
    ).connect()
    assert connecting.sent == text(b"host:connect:phone:5555")


async def test_a_file_is_sent_in_blocks_that_adbd_takes():
    block = bytes(64 << 10)
    Path("source").write_bytes(block + b"rest")
    wire = Wire(ACCEPTED + sync_packet(b"OKAY"))
    await phone(wire).put(Path("source"), "/there")
    expected = [
        text(b"host:transport:S"),
        text(b"sync:"),
        sync_packet(b"SEND", b"/there,33188"),
        sync_packet(b"DATA", block),
        sync_packet(b"DATA", b"rest"),
        b"DONE",
    ]
    assert wire.sent[:-4] == b"".join(expected)  # and then the time


async def test_a_file_that_is_cut_short_is_a_lost_device():
    with pytest.raises(DeviceLost):
        await phone(Wire(ACCEPTED + sync_packet(b"DATA", b"half"))).get("/there", Path("back"))


async def test_only_this_phones_forwards_to_that_port_are_removed():
    listing = b"other tcp:1 tcp:80\nS tcp:2 tcp:8080\nS tcp:3 tcp:80\n"
    removing = Wire(ACCEPTED + b"OKAY")
    await phone(Wire(b"OKAY" + text(listing)), removing).remove_forwards(80)
    assert removing.sent == text(b"host:transport:S") + text(b"host:killforward:tcp:3")
