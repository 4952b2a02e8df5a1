"""Whatever `ssh HOST true` accepts works, and what it refuses is refused. It is the oracle here."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from ireebench_async.testbed.devices import wait_until
from ireebench_async.testbed.phone import write
from tests.helpers import SIMULATED, STAND_IN, assert_left_clean, modules

# Forms that asyncssh logs in with. Each block comes before one that has all the usual settings.
BY_LIBRARY = {
    "missing-key": "IdentityFile ~/absent",
    "missing-hosts": "UserKnownHostsFile ~/absent ~/known",
    "proxy": "ProxyCommand ~/pipe %h %p",
    "talkative-proxy": 'ProxyCommand sh -c "echo hello >&2; ~/pipe %h %p"',
    "comment": "Port 22 # it's the lab's",
    "equals": 'Port=22\nUser = "lab"',
    "bad-line": "UserKnownHostsFile ~/one-word",
    "hashed": "UserKnownHostsFile ~/hashed",
    "unchecked": "UserKnownHostsFile /dev/null\nStrictHostKeyChecking no",
    "key-alias": "HostKeyAlias pet\nUserKnownHostsFile ~/aliased",
    "jump": "ProxyJump lab@comment:22",
    "jumps": "ProxyJump comment,equals",
    "tokens": "UserKnownHostsFile %d/known",
    "ciphers": "Ciphers aes256-ctr\nMACs hmac-sha2-512",
    "terminal": "RequestTTY force\nLogLevel QUIET\nSetEnv A=b",
}
BY_PROGRAM = {
    "first-time": "UserKnownHostsFile ~/new\nStrictHostKeyChecking accept-new",
    "hosts-command": "UserKnownHostsFile none\nKnownHostsCommand /bin/cat %d/known",
    "bound": "BindAddress 10.77.0.1\nLocalForward 1 localhost:1\nStdinNull yes",
}
REFUSED = {
    "no-hosts": "UserKnownHostsFile none",
    "unknown": "UserKnownHostsFile /dev/null",
    "changed": "UserKnownHostsFile ~/changed\nStrictHostKeyChecking accept-new",
    "revoked": "RevokedHostKeys {lab}/host_key.pub",
    "marked": "UserKnownHostsFile ~/marked\nStrictHostKeyChecking yes",
    "by-address": "HostName named\nUserKnownHostsFile ~/known",
    "bad-jump": "ProxyJump unknown",
}


class Account:
    """A home of its own in the password file, an /etc/ssh, and an ssh that logs its arguments."""

    def __init__(self, lab, host, folder, monkeypatch):
        self.home = folder / "home"
        self._lab, self._host, self._folder = lab, host, folder
        write(folder / "passwd", f"root:x:0:0::{self.home}:/bin/sh\n")
        write(folder / "hosts", f"127.0.0.1 localhost\n{host.address} named\n")
        write(folder / "etc-ssh/ssh_config", "")
        logging = f'#!/bin/sh\necho "$@" >>{folder}/ssh.log\nexec {shutil.which("ssh")} "$@"\n'
        write(folder / "bin/ssh", logging, 0o755)
        monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
        monkeypatch.setenv("HOME", str(self.home))
        self.host_key = (lab.root / "host_key.pub").read_text()
        write(self.home / "known", f"{host.address} {self.host_key}")
        mounts = (
            f"mount --bind {folder}/passwd /etc/passwd; mount --bind {folder}/hosts /etc/hosts; "
            f'mount --bind {folder}/etc-ssh /etc/ssh; exec "$@"'
        )
        self.prefix = ["unshare", "--mount", "sh", "-c", mounts, "sh"]

    def configure(self, blocks, *, before="", key=True, **device):
        usual = f"Host *\nHostName {self._host.address}\nUser lab\nUserKnownHostsFile ~/known\n"
        if key:
            usual += f"IdentityFile {self._lab.root}/id\n"
        own = "".join(f"Host {name}\n{lines}\n" for name, lines in blocks.items())
        write(self.home / ".ssh/config", before + own.replace("{lab}", str(self._lab.root)) + usual)
        keys = "".join(f'{key} = "{value}"\n' for key, value in device.items())
        tables = (f'[devices.{name}]\nhost = "{name}"\n{keys}' for name in blocks)
        Path("devices.toml").write_text("".join(tables))

    def ssh(self, *arguments):
        argv = [*self.prefix, shutil.which("ssh", path="/usr/bin"), "-oBatchMode=yes", *arguments]
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        return subprocess.run(argv, **quiet).returncode == 0

    def states(self, cli):
        devices = cli("devices", "--json", prefix=self.prefix).json
        return {device["name"]: device["state"] for device in devices}

    @property
    def reached_by_program(self):
        lines = (self._folder / "ssh.log").read_text().splitlines()
        return {line.split(" -- ")[1].split()[0] for line in lines if "-oControlMaster" in line}


@pytest.fixture
def host(lab):
    return lab.add_host(sshd="MaxStartups 200")


@pytest.fixture
def account(lab, host, tmp_path, monkeypatch):
    return Account(lab, host, tmp_path, monkeypatch)


@contextmanager
def agent_with(key, socket):
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
        try:
            wait_until(socket.exists, "the agent")
            env = os.environ | {"SSH_AUTH_SOCK": str(socket)}
            subprocess.run(["ssh-add", "-q", key], env=env, check=True)
            yield
        finally:
            agent.kill()


def test_each_form_ends_as_it_does_for_ssh(lab, host, cli, account):
    home = account.home
    known = (home / "known").read_text()
    write(home / "pipe", '#!/bin/sh\nexec toybox netcat "$1" "$2"\n', 0o755)
    write(home / "one-word", f"oops\n@odd a b\n|1|x y z\n\xe9\n{known}".encode("latin-1"))
    write(home / "hashed", known)
    subprocess.run(["ssh-keygen", "-H", "-f", home / "hashed"], check=True, capture_output=True)
    write(home / "aliased", f"pet {account.host_key}")
    write(home / "changed", f"{host.address} {(lab.root / 'id.pub').read_text()}")
    write(home / "marked", f"{known}@revoked * {account.host_key}")
    write(home / ".ssh/more/a", "Host included\nUserKnownHostsFile ~/known\n")
    before = 'Include more/*\nMatch exec "X=1; echo %n | grep -q matched"\nUser lab\n'
    others = {"matched": "User nobody", "included": "UserKnownHostsFile none"}
    account.configure(BY_LIBRARY | others | BY_PROGRAM | REFUSED, before=before)

    states = account.states(cli)
    assert {name for name, state in states.items() if state != "ready"} == set(REFUSED), states
    assert all("host key is unknown" in states[name] for name in REFUSED), states
    assert account.reached_by_program == {*BY_PROGRAM, *REFUSED}
    assert account.host_key.split()[1] in (home / "new").read_text()
    assert {name for name in states if not account.ssh(name, "true")} == set(REFUSED)
    assert_left_clean(lab)


def test_the_systems_own_files_count(lab, cli, account, tmp_path):
    write(tmp_path / "etc-ssh/ssh_config", f"IdentityFile {lab.root}/id\n")
    (account.home / "known").rename(tmp_path / "etc-ssh/ssh_known_hosts")
    account.configure({"box": ""}, key=False)
    assert account.states(cli) == {"box": "ready"}
    assert not account.reached_by_program


def test_agents_by_a_variable_and_an_encrypted_key_that_one_holds(lab, cli, account, monkeypatch):
    locked = account.home / "locked"
    shutil.copy(lab.root / "id", locked)
    subprocess.run(["ssh-keygen", "-qp", "-N", "secret", "-f", locked], check=True)
    socket = lab.root / "agent"
    monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
    monkeypatch.setenv("OTHER", str(socket))
    blocks = {
        "usual": "",
        "named": "IdentityAgent SSH_AUTH_SOCK",
        "other": "IdentityAgent $OTHER",
        "only": "IdentitiesOnly yes",
        "without": "IdentityAgent none",
    }
    account.configure(blocks, key=False, identity_file=locked)
    with agent_with(lab.root / "id", socket):
        states = account.states(cli)
    assert "refused the login" in states.pop("without")
    assert set(states.values()) == {"ready"}
    assert account.reached_by_program == {"without"}


def test_a_live_master_is_used_where_no_key_will_do_and_is_never_stopped(lab, cli, account):
    sharing = f"ControlMaster auto\nControlPath {lab.root}/%n\nControlPersist 60"
    account.configure({"box": sharing}, key=False, tools=STAND_IN)
    assert "first log in with a ControlMaster" in account.states(cli)["box"]
    assert account.ssh("-i", lab.root / "id", "box", "true")
    try:
        run = cli(*modules(3), *SIMULATED, "--json", prefix=account.prefix)
        assert [result["status"] for result in run.json] == ["ok"] * 3
        assert account.ssh("-O", "check", "box")
        assert_left_clean(lab)
    finally:
        account.ssh("-O", "exit", "box")


def test_our_own_master_dies_with_us(lab, host, cli, account):
    account.configure({"box": BY_PROGRAM["bound"]}, tools=STAND_IN)
    slow = modules(hold_ms=200_000)
    run = cli.spawn(*slow, *SIMULATED, "--out=r", folder=Path("r"), prefix=account.prefix)
    run.until("case_started").process.kill()
    assert_left_clean(lab)
    connections = ["ss", "-Htn", "state", "established", "dst", host.address]
    wait_until(lambda: not subprocess.check_output(connections), "ssh to have gone", 20)


def test_settings_that_ssh_cannot_read_are_named(cli, account):
    account.configure({"box": "Nonsense yes"})
    assert "Bad configuration option: nonsense" in account.states(cli)["box"]


def test_a_controller_without_ssh_still_refuses_a_host_when_none_is_known(cli, account):
    account.configure({"box": "", "no-hosts": REFUSED["no-hosts"]})
    account.prefix += ["env", "PATH=/nowhere"]
    states = account.states(cli)
    assert states["box"] == "ready"
    assert "host key is unknown" in states["no-hosts"]
