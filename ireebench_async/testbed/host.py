"""A testbed host's home folder, users and sshd."""

import os
import shutil
from pathlib import Path

from ireebench_async.support.scripts import Script
from ireebench_async.testbed.phone import write

HOST_UID = 4242
_GUEST_UID = 4243
_BOOT = Script(__file__, "boot_host.sh")


def lay_out(home: Path, *, keys: Path, shell: str, sshd: str, mounts: str) -> str:
    """Makes the home folder and the files beside it, and returns the shell lines that boot it."""
    for folder in (home, home / "tmp"):
        folder.mkdir()
        os.chown(folder, HOST_UID, HOST_UID)
    (home / "tmp").chmod(0o1777)

    passwd = Path(f"{home}.passwd")
    write(passwd, Path("/etc/passwd").read_text() + _users(shell))
    sshd_config = Path(f"{home}.sshd")
    write(sshd_config, f"{_sshd_settings(keys)}{sshd}\n")

    start_sshd = f"exec {shutil.which('sshd')} -D -e -f {sshd_config}"
    return "\n".join([_BOOT.with_variables(home=home, passwd=passwd), mounts, start_sshd])


def _users(shell: str) -> str:
    return (
        f"lab:*:{HOST_UID}:{HOST_UID}::/home/lab:{shell}\n"
        f"guest:*:{_GUEST_UID}:{_GUEST_UID}::/var/tmp:/bin/sh\n"
    )


def _sshd_settings(keys: Path) -> str:
    return (
        f"HostKey {keys}/host_key\n"
        f"AuthorizedKeysFile {keys}/id.pub\n"
        "PidFile none\n"
        "StrictModes no\n"
        "UsePAM no\n"
        "PasswordAuthentication no\n"
        "Subsystem sftp /usr/lib/openssh/sftp-server\n"
    )
