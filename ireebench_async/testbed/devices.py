"""Starting, breaking and reviving testbed devices.

adbd has no authentication and traced programs broadcast, so all of it lives in a network namespace
with no route out. Each device has namespaces of its own, and dies with the process that made it.
"""

import ctypes
import itertools
import os
import shutil
import signal
import socket
import subprocess
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import tomlkit

from ireebench_async.core.errors import UsageError
from ireebench_async.support.quiet import SHARED_FOLDER
from ireebench_async.support.scripts import Script
from ireebench_async.testbed import host, phone
from ireebench_async.testbed.install import install, sh
from ireebench_async.testbed.phone import ADBD_PORT, PhoneImage, plain_phone, write

_ROOT = Path("/run/ireebench-testbed")
_BOOT = Script(__file__, "boot.sh")
_CLONE_NEWNET = 0x40000000
_CLONE_NEWNS = 0x00020000
_DIE_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"]
_IN_NEW_NAMESPACES = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child"]
_SSH_PORT = 22
_NO_IPV6_ON_NEW_LINKS = Path("/proc/sys/net/ipv6/conf/default/disable_ipv6")
_numbers = itertools.count(1)


def _ip(command: str) -> None:
    sh("ip", *command.split())


def _try_ip(command: str) -> None:
    subprocess.run(["ip", *command.split()], capture_output=True)


def enter_private_network() -> None:
    """Move this process, and all that it starts from now on, into the testbed's namespaces."""
    install()
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(_CLONE_NEWNET | _CLONE_NEWNS):
        reason = os.strerror(ctypes.get_errno())
        raise UsageError(f"the testbed cannot make namespaces here: {reason}.")
    sh("mount", "--make-rprivate", "/")
    for folder in (_ROOT, Path("/run/sshd"), Path(SHARED_FOLDER)):
        folder.mkdir(exist_ok=True)
        sh("mount", "-t", "tmpfs", "-o", "mode=755", "none", folder)
    _ip("link set lo up")
    # Each new cable would get an IPv6 address, at which a browser drops its requests.
    if _NO_IPV6_ON_NEW_LINKS.exists():
        _NO_IPV6_ON_NEW_LINKS.write_text("1")
    _ip("link add br0 up type bridge")
    _ip("addr add 10.77.0.1/16 dev br0")
    # A bridge with no address of its own follows its lowest port's, and devices would keep the old.
    _ip("link set br0 address 02:00:00:00:00:01")
    os.environ.update(ADB_MDNS="0", ADB_EMU="0", ADB_USB="0")


def wait_until(condition: Callable[[], object], what: str, seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)


def listens(address: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((address, port), 0.2):
        return True
    return False


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def _command_lines(pid_namespace: str) -> dict[int, str]:
    lines = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it may end while we look
            if os.readlink(folder / "ns/pid") != pid_namespace:
                continue
            argv = (folder / "cmdline").read_bytes()
            if argv:  # a zombie has none
                lines[int(folder.name)] = argv.replace(b"\0", b" ").decode(errors="replace").strip()
    return lines


def _is_daemon(command_line: str) -> bool:
    return command_line.startswith("sshd") or command_line.endswith(("/adbd", phone.DAEMON))


@dataclass
class Machine:
    name: str
    root: Path  # a phone's root folder, or a host's home folder
    number: int = field(default_factory=lambda: next(_numbers))
    entry: dict[str, Any] = field(default_factory=dict)  # its table in devices.toml
    boot: str = ""  # the shell lines that follow boot.sh
    process: "subprocess.Popen[bytes] | None" = None

    @property
    def address(self) -> str:
        high, low = divmod(self.number, 250)
        return f"10.77.{1 + high}.{1 + low}"

    @property
    def port(self) -> int:
        return ADBD_PORT if self.entry["transport"] == "adb" else _SSH_PORT

    @property
    def _mac(self) -> str:
        high, low = divmod(self.number, 256)
        return f"02:01:00:00:{high:02x}:{low:02x}"

    @property
    def _link(self) -> str:
        """The controller's end of its network cable."""
        return f"dev{self.number}"

    def start(self) -> None:
        script = self._write_boot_script()
        with Path(f"{self.root}.log").open("ab") as log:
            self.process = subprocess.Popen(
                [*_DIE_WITH_PARENT, *_IN_NEW_NAMESPACES, str(script)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        wait_until(lambda: self.init_pid, f"{self.name}'s namespaces")
        _try_ip(f"link del {self._link}")  # the last boot's may still be there
        far_end = f"name eth0 netns {self.process.pid}"
        _ip(f"link add {self._link} master br0 up type veth peer {far_end}")
        # boot.sh waits for this line.
        assert self.process.stdin
        self.process.stdin.write(b"\n")
        self.process.stdin.close()

    def _write_boot_script(self) -> Path:
        boot_id = Path(f"{self.root}.boot_id")
        write(boot_id, f"{uuid.uuid4()}\n")
        common = _BOOT.with_variables(
            name=self.name, address=self.address, mac=self._mac, boot_id=boot_id
        )
        script = Path(f"{self.root}.boot")
        write(script, f"#!/bin/sh\n{common}\n{self.boot}\n", 0o755)
        return script

    @property
    def init_pid(self) -> int | None:
        """Its first process, as the controller numbers it. None while it is down."""
        if not self.process or self.process.poll() is not None:
            return None
        pid = self.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return int(children[0]) if children else None

    def wait_until_up(self) -> None:
        def is_up() -> bool:
            # An ARP request from before its link was up would be repeated only after a second.
            _try_ip(f"neigh del {self.address} dev br0")
            return listens(self.address, self.port)

        wait_until(is_up, f"{self.name} to come up")

    def kill(self) -> None:
        init_pid = self.init_pid
        if self.process and init_pid:
            os.kill(init_pid, signal.SIGKILL)
            self.process.wait()

    def reboot(self) -> None:
        self.kill()
        self.start()

    def set_link(self, *, up: bool) -> None:
        """Down is a silent cut: nothing is refused, and nothing arrives."""
        bridge = "master br0" if up else "nomaster"
        _ip(f"link set {self._link} {bridge}")

    def processes(self) -> dict[int, str]:
        """The command lines of what runs on it, other than adbd or sshd."""
        init_pid = self.init_pid
        lines = _command_lines(os.readlink(f"/proc/{init_pid}/ns/pid"))
        return {
            pid: line for pid, line in lines.items() if pid != init_pid and not _is_daemon(line)
        }


class Testbed:
    """A set of devices with an adb server of its own. Call `enter_private_network` first."""

    __test__ = False  # pytest would take it for a class of tests

    def __init__(self) -> None:
        self.root = _ROOT / f"lab{next(_numbers)}"
        self.root.mkdir()
        self.machines: dict[str, Machine] = {}
        self.adb_port = free_port()
        self.env = {"ANDROID_ADB_SERVER_PORT": str(self.adb_port), "LAB": str(self.root)}
        self._server: subprocess.Popen[bytes] | None = None
        for key in ("host_key", "id"):
            sh("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.root / key)
        write(self.root / "known_hosts", "10.77.* " + (self.root / "host_key.pub").read_text())

    def adb(self, *arguments: str) -> str:
        if not self._server:
            self._start_adb_server()
        return sh("adb", "-P", self.adb_port, *arguments)

    def _start_adb_server(self) -> None:
        self._server = subprocess.Popen(
            [*_DIE_WITH_PARENT, "adb", "-P", str(self.adb_port), "nodaemon", "server"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        wait_until(lambda: listens("127.0.0.1", self.adb_port), "the adb server")

    def _add(self, kind: str) -> Machine:
        """They are named phone1, phone2, host1 and so on."""
        count = sum(name.startswith(kind) for name in self.machines)
        name = f"{kind}{count + 1}"
        return self.machines.setdefault(name, Machine(name, self.root / name))

    def add_phone(
        self, image: PhoneImage | None = None, *, attach: bool = True, **entry: Any
    ) -> Machine:
        """`attach` connects the testbed's adb server to it. `entry` goes into devices.toml."""
        machine = self._add("phone")
        machine.entry = {"transport": "adb", "serial": f"{machine.address}:{ADBD_PORT}", **entry}
        serial = f"LAB{os.getpid()}-{machine.number}"  # several testbeds may share a cache
        machine.boot = phone.lay_out(machine.root, image or plain_phone(), serial)
        machine.start()
        machine.wait_until_up()
        if attach:
            self.adb("connect", machine.entry["serial"])
        return machine

    def add_host(
        self, *, shell: str = "/bin/bash", sshd: str = "", mounts: str = "", **entry: Any
    ) -> Machine:
        """`sshd` are more lines for its configuration. `mounts` are shell lines run as it boots."""
        machine = self._add("host")
        machine.entry = {
            "transport": "ssh",
            "host": machine.address,
            "user": "lab",
            "identity_file": f"{self.root}/id",
            "known_hosts": f"{self.root}/known_hosts",
            **entry,
        }
        machine.boot = host.lay_out(
            machine.root, keys=self.root, shell=shell, sshd=sshd, mounts=mounts
        )
        machine.start()
        machine.wait_until_up()
        return machine

    def devices_file(self) -> Path:
        """Writes devices.toml for the machines that there are now."""
        path = self.root / "devices.toml"
        entries = {name: machine.entry for name, machine in self.machines.items()}
        write(path, tomlkit.dumps({"devices": entries}))
        return path

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for machine in self.machines.values():
            machine.kill()
        # Asked through its port, since a sweep may have started the server that is there now.
        subprocess.run(["adb", "-P", str(self.adb_port), "kill-server"], capture_output=True)
        if self._server:
            self._server.kill()
            self._server.wait()
        for mounted in self.root.glob("*/data/local/tmp"):
            if mounted.is_mount():
                sh("umount", "-l", mounted)
        shutil.rmtree(self.root, ignore_errors=True)
