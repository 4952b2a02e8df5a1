"""What asyncssh logs in with.

It may fail where ssh would get in, since the `ssh` program is then tried. It must never trust a
host that ssh would not.
"""

import logging
import os
import re
import socket
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from ireebench_async.core.device import Device
from ireebench_async.transport.shell import words
from ireebench_async.transport.ssh_config import SshConfig, account_home, ssh_program

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # cryptography warns about old ciphers that asyncssh imports
    import asyncssh as asyncssh
    from asyncssh.encryption import get_encryption_algs
    from asyncssh.kex import get_kex_algs
    from asyncssh.mac import get_mac_algs

logging.getLogger("asyncssh").addHandler(logging.NullHandler())
Options = dict[str, Any]
_FAST_CIPHER = "aes128-gcm@openssh.com"  # moves files 1.3 to 1.6 times faster
_USUAL: Options = {
    "keepalive_interval": 3,
    "keepalive_count_max": 3,
    "encryption_algs": f"^{_FAST_CIPHER}",
    "compression_algs": ["none", "zlib@openssh.com"],
    "utf8_decode_errors": "replace",  # a Latin-1 banner must not stop the login
    "agent_forwarding": False,
    "x509_trusted_certs": None,
}
# To asyncssh: no host keys, no authorities and no revoked keys. None would turn the check off.
_NO_KNOWN_HOSTS: tuple[list[str], ...] = ([], [], [])
_FAMILIES = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}
_USUAL_PORT = 22


def options_from(config: SshConfig) -> Options:
    """Plain values, so that asyncssh reads no configuration."""
    keys = [config.path(path) for path in config.all("identityfile")]
    ciphers = _allowed(config, "ciphers", get_encryption_algs())
    return _USUAL | {
        "config": None,
        "host": config.get("hostname"),
        "port": int(config.get("port")),
        "username": config.get("user"),
        "family": _FAMILIES.get(config.get("addressfamily"), socket.AF_UNSPEC),
        "proxy_command": _proxy_command(config),
        "host_key_alias": config.get("hostkeyalias") or None,
        "known_hosts": _known_hosts(config),
        "client_keys": _key_pairs(keys, config),
        "agent_path": _agent_path(config),
        "agent_identities": _offered_by_agent(keys, config),
        "encryption_algs": sorted(ciphers, key=lambda cipher: cipher != _FAST_CIPHER),
        "kex_algs": _allowed(config, "kexalgorithms", get_kex_algs()),
        "mac_algs": _allowed(config, "macs", get_mac_algs()),
        "env": config.all("setenv"),
        "send_env": config.all("sendenv"),
    }


def options_without_ssh(device: Device) -> Options:
    """asyncssh then takes what the device leaves unset from ~/.ssh/config, as far as it can."""
    options = _USUAL | {"host": device.host}
    if device.user:
        options["username"] = device.user
    if device.port:
        options["port"] = device.port
    if device.identity_file:
        options["client_keys"] = [device.identity_file]
    if device.known_hosts:
        exists = os.path.exists(device.known_hosts)
        options["known_hosts"] = device.known_hosts if exists else _NO_KNOWN_HOSTS
    elif asyncssh.SSHClientConnectionOptions(config=(), **options).known_hosts is None:
        options["known_hosts"] = _NO_KNOWN_HOSTS  # it has read `UserKnownHostsFile none`
    return options


def _allowed(config: SshConfig, keyword: str, supported: list[bytes]) -> list[str]:
    return [name for name in config.get(keyword).split(",") if name.encode() in supported]


def _proxy_command(config: SshConfig) -> list[str] | None:
    command = config.with_tokens(config.get("proxycommand"))
    if jumps := config.get("proxyjump"):
        earlier, _, last = jumps.rpartition(",")
        flags = ["-oBatchMode=yes", "-oServerAliveInterval=3"]
        flags += ["-W", f"[{config.get('hostname')}]:{config.get('port')}"]
        if earlier:
            flags += ["-J", earlier]
        command = words([*ssh_program(), *flags, f"ssh://{last.removeprefix('ssh://')}"])
    if not command:
        return None
    # asyncssh takes its stderr for the host's bytes, and the end of that for the end of the link.
    # So the shell stays, to hold that pipe open.
    return ["/bin/sh", "-c", f"(exec {command}\n) 2>/dev/null; exit"]


def _known_hosts_files(config: SshConfig) -> list[str]:
    own = [config.device.known_hosts or ""]
    if not config.device.known_hosts:
        own = _paths_in(config.get("userknownhostsfile"))
        # -G has spelt `~` as the account's folder, and HOME may be another.
        home = account_home()
        own += [os.path.expanduser(path.replace(f"{home}/", "~/", 1)) for path in own]
    return [*dict.fromkeys(own), *_paths_in(config.get("globalknownhostsfile"))]


def _paths_in(text: str) -> list[str]:
    return re.split(r" (?=/)", text)  # -G does not quote those with spaces


def _known_hosts(config: SshConfig) -> object:
    """The keys for this host's name alone. asyncssh would also trust those for its address."""
    known = asyncssh.SSHKnownHosts()
    for path in _known_hosts_files(config):
        with suppress(OSError):
            for line in Path(path).read_text(errors="replace").splitlines():
                with suppress(ValueError):
                    known.load(line)
    alias = config.get("hostkeyalias")
    port = int(config.get("port"))
    if alias or port == _USUAL_PORT:
        keys = known.match(alias or config.get("hostname"), "", None)
    else:
        keys = known.match(config.get("hostname"), "", port)
    # With `accept-new`, a new host is left to ssh, which also writes its key down.
    if not any(keys) and config.get("stricthostkeychecking") in ("false", "no", "off"):
        return None
    return keys


def _key_pairs(paths: list[str], config: SshConfig) -> list[Any]:
    """Without those that are missing, or encrypted. The agent may hold the latter."""
    certificates = list(filter(os.path.isfile, map(config.path, config.all("certificatefile"))))
    pairs: list[Any] = []
    for path in paths:
        with suppress(OSError, ValueError):
            pairs += asyncssh.load_keypairs(path, certlist=certificates)
    return pairs


def _offered_by_agent(paths: list[str], config: SshConfig) -> list[bytes] | None:
    """The public halves of these keys, or None for all that the agent has."""
    if config.get("identitiesonly") != "yes":
        return None
    halves = [b""]  # so that a list with none of them still keeps the agent's other keys out
    for path in paths:
        for file in (f"{path}.pub", path):
            with suppress(OSError, ValueError):
                halves.append(asyncssh.read_public_key(file).public_data)
    return halves


def _agent_path(config: SshConfig) -> str | None:
    named = config.values.get("identityagent", ["SSH_AUTH_SOCK"])[0]
    if named == "SSH_AUTH_SOCK":
        return os.environ.get(named)
    return None if named == "none" else config.path(named)
