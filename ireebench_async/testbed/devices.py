"""Starting, breaking and reviving testbed devices.

adbd has no authentication and traced programs broadcast, so all of it lives in a network namespace with no
route out. Each device has namespaces of its own, and dies with the process that made it.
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
from ireebench_async.testbed.install import install, sh
from ireebench_async.testbed.phone import PhoneImage, lay_out, plain_phone, write

_ROOT = Path("/run/ireebench-testbed")
_NEW_NETWORK_AND_MOUNTS = 0x40000000 | 0x00020000
_DIE_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"]
HOST_UID = 4242
_numbers = itertools.count(1)


def enter_private_network() -> None:
    """Move this process, and all that it starts from now on, into the testbed's namespaces."""
    install()
    if ctypes.CDLL(None, use_errno=True).unshare(_NEW_NETWORK_AND_MOUNTS):
        raise UsageError(
            f"the testbed cannot make namespaces here: {os.strerror(ctypes.get_errno())}."
        )
    sh("mount", "--make-rprivate", "/")
    for folder in (_ROOT, Path("/run/sshd"), Path(SHARED_FOLDER)):
        folder.mkdir(exist_ok=True)
        sh("mount", "-t", "tmpfs", "-o", "mode=755", "none", folder)
    sh(
        "ip",
        "-b",
        "-",
        input="link set lo up\nlink add br0 up type bridge\naddr add 10.77.0.1/16 dev br0\n",
    )
    # A bridge takes its lowest port's address unless it has one, and devices would keep the old one.
    sh("ip", "link", "set", "br0", "address", "02:00:00:00:00:01")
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


@dataclass
class Machine:
    """`root` is a phone's root folder, or a host's home folder. `entry` is its table in devices.toml."""

    name: str
    root: Path
    number: int = field(default_factory=lambda: next(_numbers))
    entry: dict[str, Any] = field(default_factory=dict)
    boot: str = ""
    process: "subprocess.Popen[bytes] | None" = None

    @property
    def address(self) -> str:
        return f"10.77.{1 + self.number // 250}.{1 + self.number % 250}"

    @property
    def port(self) -> int:
        return 5555 if self.entry["transport"] == "adb" else 22

    def start(self) -> None:
        boot_id, script, link = (
            Path(f"{self.root}.boot_id"),
            Path(f"{self.root}.boot"),
            f"dev{self.number}",
        )
        write(boot_id, f"{uuid.uuid4()}\n")
        mac = f"02:01:00:00:{self.number >> 8:02x}:{self.number & 255:02x}"
        write(
            script,
            f"#!/bin/sh\nset -e\nread _\nboot_id={boot_id}; hostname {self.name}\nip link set lo up\n"
            f"ip addr add {self.address}/16 dev eth0; ip link set eth0 address {mac} up\n{self.boot}\n",
            0o755,
        )
        with Path(f"{self.root}.log").open("ab") as log:
            self.process = process = subprocess.Popen(
                [*_DIE_WITH_PARENT, "unshare", "-nmupf", "--kill-child", str(script)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        wait_until(lambda: self.init_pid, f"{self.name}'s namespaces")
        subprocess.run(["ip", "link", "del", link], capture_output=True)
        sh(
            "ip",
            "link",
            "add",
            link,
            "master",
            "br0",
            "up",
            "type",
            "veth",
            "peer",
            "name",
            "eth0",
            "netns",
            process.pid,
        )
        assert process.stdin
        process.stdin.write(b"\n")
        process.stdin.close()

    @property
    def init_pid(self) -> int | None:
        pid = self.process.pid if self.process and self.process.poll() is None else None
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split() if pid else []
        return int(children[0]) if children else None

    def wait_until_up(self) -> None:
        def is_up() -> bool:
            # An ARP request from before its link was up would be repeated only after a second.
            subprocess.run(["ip", "neigh", "del", self.address, "dev", "br0"], capture_output=True)
            return listens(self.address, self.port)

        wait_until(is_up, f"{self.name} to come up")

    def kill(self) -> None:
        if self.process and (pid := self.init_pid):
            os.kill(pid, signal.SIGKILL)
            self.process.wait()

    def reboot(self) -> None:
        self.kill()
        self.start()

    def set_link(self, *, up: bool) -> None:
        """Down is a silent cut: nothing is refused, and nothing arrives."""
        sh("ip", "link", "set", f"dev{self.number}", *(["master", "br0"] if up else ["nomaster"]))

    def processes(self) -> dict[int, str]:
        """The command lines of what runs on it, other than adbd or sshd."""
        found, space = {}, os.readlink(f"/proc/{self.init_pid}/ns/pid")
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.readlink(folder / "ns/pid") == space and (
                    line := (folder / "cmdline").read_bytes()
                ):
                    found[int(folder.name)] = (
                        line.replace(b"\0", b" ").decode(errors="replace").strip()
                    )

        def is_daemon(line: str) -> bool:
            return line.startswith("sshd") or line.endswith("/adbd")

        return {
            pid: line for pid, line in found.items() if pid != self.init_pid and not is_daemon(line)
        }


class Testbed:
    """A set of devices with an adb server of its own. Call `enter_private_network` first."""

    __test__ = False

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
            command = [*_DIE_WITH_PARENT, "adb", "-P", str(self.adb_port), "nodaemon", "server"]
            silent = subprocess.DEVNULL
            self._server = subprocess.Popen(
                command, stdout=silent, stderr=silent, start_new_session=True
            )
            wait_until(lambda: listens("127.0.0.1", self.adb_port), "the adb server")
        return sh("adb", "-P", self.adb_port, *arguments)

    def _add(self, name: str) -> Machine:
        return self.machines.setdefault(name, Machine(name, self.root / name))

    def _next_name(self, kind: str) -> str:
        return f"{kind}{sum(name.startswith(kind) for name in self.machines) + 1}"

    def add_phone(
        self, image: PhoneImage | None = None, *, attach: bool = True, **entry: Any
    ) -> Machine:
        phone = self._add(self._next_name("phone"))
        phone.entry = {"transport": "adb", "serial": f"{phone.address}:5555", **entry}
        phone.boot = lay_out(phone.root, image or plain_phone(), f"LAB{phone.number}")
        phone.start()
        phone.wait_until_up()
        if attach:
            self.adb("connect", phone.entry["serial"])
        return phone

    def add_host(
        self, *, shell: str = "/bin/bash", sshd: str = "", mounts: str = "", **entry: Any
    ) -> Machine:
        """`sshd` are extra lines of its configuration, and `mounts` are shell lines run as it boots."""
        host, lab = self._add(self._next_name("host")), self.root
        host.entry = {
            "transport": "ssh",
            "host": host.address,
            "user": "lab",
            "identity_file": f"{lab}/id",
            "known_hosts": f"{lab}/known_hosts",
            **entry,
        }
        for folder in (host.root, host.root / "tmp"):
            folder.mkdir()
            os.chown(folder, HOST_UID, HOST_UID)
        (host.root / "tmp").chmod(0o1777)
        users = (
            f"lab:*:{HOST_UID}:{HOST_UID}::/home/lab:{shell}\nguest:*:4243:4243::/var/tmp:/bin/sh\n"
        )
        write(Path(f"{host.root}.passwd"), Path("/etc/passwd").read_text() + users)
        write(
            Path(f"{host.root}.sshd"),
            f"HostKey {lab}/host_key\nAuthorizedKeysFile {lab}/id.pub\nPidFile none\nStrictModes no\nUsePAM no\n"
            f"PasswordAuthentication no\nSubsystem sftp /usr/lib/openssh/sftp-server\n{sshd}\n",
        )
        host.boot = f"""mount -t proc proc /proc; mount --bind {host.root}.passwd /etc/passwd
mount --bind $boot_id /proc/sys/kernel/random/boot_id
for private in /var/log /var/tmp /dev/shm /home; do mount -t tmpfs none $private; done
mkdir /home/lab; mount --bind {host.root} /home/lab; mount --bind {host.root}/tmp /tmp
{mounts}
exec {shutil.which("sshd")} -D -e -f {host.root}.sshd"""
        host.start()
        host.wait_until_up()
        return host

    def devices_file(self) -> Path:
        write(
            self.root / "devices.toml",
            tomlkit.dumps({"devices": {n: m.entry for n, m in self.machines.items()}}),
        )
        return self.root / "devices.toml"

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
