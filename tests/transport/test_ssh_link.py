"""What an ssh login is made with. No test here opens a connection."""

import errno
import socket
from pathlib import Path

import anyio
import pytest

from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceError, DeviceLost
from ireebench_async.support.tasks import gather
from ireebench_async.transport.ssh_config import login_command
from ireebench_async.transport.ssh_link import SshLink
from ireebench_async.transport.ssh_options import asyncssh, options_without_ssh


def host(**fields):
    return Device(name="d", transport="ssh", host="box", **fields)


@pytest.fixture
def failing_logins(monkeypatch):
    """Makes every login raise an error, and returns the list of hosts that were tried."""
    monkeypatch.setenv("PATH", "")  # or else ssh would have a try

    def fail_with(error):
        tried = []

        async def connect(host, **options):
            tried.append(host)
            await anyio.sleep(0.01)
            raise error

        monkeypatch.setattr(asyncssh, "connect", connect)
        return tried

    return fail_with


def test_what_is_not_set_is_left_to_the_users_ssh_config():
    assert not {"username", "port", "client_keys", "known_hosts"} & set(options_without_ssh(host()))
    assert login_command(host()) == "ssh box exit"


def test_the_command_logs_in_with_the_same_settings():
    Path("my hosts").touch()
    device = host(user="lab", port=2222, identity_file="id", known_hosts="my hosts")
    expected = {"username": "lab", "port": 2222, "client_keys": ["id"], "known_hosts": "my hosts"}
    assert expected.items() <= options_without_ssh(device).items()
    assert login_command(device) == (
        "ssh -o 'UserKnownHostsFile=\"my hosts\"' -p 2222 -l lab -i id box exit"
    )


def test_a_missing_known_hosts_file_trusts_no_one():
    assert options_without_ssh(host(known_hosts="missing"))["known_hosts"] == ([], [], [])


@pytest.mark.parametrize(
    ("error", "kind", "message"),
    [
        (OSError(errno.ECONNREFUSED, "Connect call failed"), DeviceLost, "box: Connection refused"),
        (socket.gaierror(-2, "Name not known"), DeviceLost, "Name not known"),
        (OSError("Multiple exceptions"), DeviceLost, "box: Multiple exceptions"),
        (asyncssh.PermissionDenied("no"), DeviceError, "box refused the login"),
        (asyncssh.HostKeyNotVerifiable("no"), DeviceError, "run `ssh box exit`"),
        (ValueError("bad key"), DeviceError, "cannot use the ssh settings for box: bad key"),
    ],
)
async def test_only_an_unreachable_host_is_worth_another_try(failing_logins, error, kind, message):
    failing_logins(error)
    with pytest.raises(DeviceError, match=message) as raised:
        await SshLink(host()).connection()
    assert raised.type is kind


async def test_tasks_that_ask_together_share_one_failed_login(failing_logins):
    tried = failing_logins(asyncssh.PermissionDenied("no"))
    link = SshLink(host())

    async def ask(_):
        with pytest.raises(DeviceError, match="refused the login"):
            await link.connection()

    await gather(ask, range(5))
    assert len(tried) == 1
    await anyio.sleep(0.001)
    await ask("later")
    assert len(tried) == 2
