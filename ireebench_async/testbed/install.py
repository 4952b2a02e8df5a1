"""Getting what the testbed needs. Debian 12 on x86-64, as root."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import platformdirs

from ireebench_async.core.case import digest_of
from ireebench_async.core.errors import UsageError
from ireebench_async.support import controller

SOURCES = Path(__file__).parent
PARTS = platformdirs.user_cache_path("ireebench-testbed")
_PACKAGE_OF_PROGRAM = {
    "adb": "adb",
    "sshd": "openssh-server",
    "toybox": "toybox",
    "mksh": "mksh",
    "ip": "iproute2",
    "pgrep": "procps",
    "g++": "g++",
}
_ADBD_PACKAGES = [
    "adbd",
    "android-libbase",
    "android-libboringssl",
    "android-libcutils",
    "android-liblog",
    "libprotobuf32",
]
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def sh(*argv: object, cwd: Path | None = None, input: str | None = None) -> str:
    """The output of a program that must succeed."""
    command = [str(word) for word in argv]
    env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    done = subprocess.run(command, cwd=cwd, env=env, input=input, capture_output=True, text=True)
    if done.returncode:
        complaint = done.stderr.strip()[-500:]
        raise UsageError(f"the testbed failed at `{' '.join(command)}`: {complaint}")
    return done.stdout


def announce(packages: list[str]) -> None:
    print(f"Installing with apt-get: {' '.join(packages)}", file=sys.stderr)


def install(before_installing: Callable[[list[str]], None] = announce) -> None:
    """Raises `UsageError` with the reason where this machine cannot have a testbed.

    `before_installing` is given the packages that the system is about to get, and may raise.
    """
    if not _is_root_on_debian_12():
        raise UsageError(
            "the testbed needs root on Debian 12 for x86-64. "
            "A privileged debian:12 container will do."
        )
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    PARTS.mkdir(parents=True, exist_ok=True)
    sources = [path.read_text() for path in sorted(SOURCES.glob("*.cc"))]
    stamp = PARTS / f"ready-{digest_of(sources)}"
    with (PARTS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        missing = _missing_packages()
        if stamp.exists() and not missing:
            return
        if missing:
            before_installing(missing)
        sh("apt-get", "update", "-qq")
        if missing:
            sh("apt-get", "install", "-yqq", "--no-install-recommends", *missing)
        _unpack_adbd()
        _compile_parts()
        stamp.touch()


def _is_root_on_debian_12() -> bool:
    if os.geteuid() != 0 or controller.arch() != "x86_64":
        return False
    release = Path("/etc/os-release")
    return release.exists() and "bookworm" in release.read_text()


def _missing_packages() -> list[str]:
    return [
        package for program, package in _PACKAGE_OF_PROGRAM.items() if not shutil.which(program)
    ]


def _unpack_adbd() -> None:
    """From backports, into our own folder: installing it would replace the system's adb."""
    apt = PARTS / "apt"
    apt_get = _private_apt_get(apt)
    debs = apt / "debs"
    debs.mkdir(exist_ok=True)
    sh(*apt_get, "update")
    sh(*apt_get, "-tbookworm-backports", "download", *_ADBD_PACKAGES, cwd=debs)
    for deb in debs.glob("*.deb"):
        sh("dpkg", "-x", deb, PARTS / "root")
    shutil.rmtree(apt)


def _private_apt_get(apt: Path) -> list[str]:
    """An `apt-get` that knows backports, on the system's mirror, and keeps its state in `apt`."""
    mirrors = sh("apt-get", "indextargets", "--format", "$(REPO_URI)", "Release: bookworm")
    mirror = mirrors.split()[0]
    for folder in ("lists/partial", "cache/archives/partial", "parts"):
        (apt / folder).mkdir(parents=True, exist_ok=True)
    (apt / "sources.list").write_text(
        f"deb [signed-by={_KEYRING}] {mirror} bookworm main\n"
        f"deb [signed-by={_KEYRING}] {mirror} bookworm-backports main\n"
    )
    return [
        "apt-get",
        f"-oDir::Etc::sourcelist={apt}/sources.list",
        f"-oDir::Etc::sourceparts={apt}/parts",
        f"-oDir::State::lists={apt}/lists",
        f"-oDir::Cache={apt}/cache",
        "-oAPT::Sandbox::User=root",
        "-qq",
    ]


def _compile_parts() -> None:
    def build(source: str, program: str, *flags: str) -> None:
        (PARTS / program).parent.mkdir(exist_ok=True)
        sh("g++", *flags, SOURCES / source, "-o", PARTS / program)

    build("props.cc", "root/props.so", "-std=c++17", "-shared", "-fPIC")
    build("su.cc", "su-aosp")
    build("su.cc", "su-magisk", "-DMAGISK")
    build("stand_in.cc", "stand-in/iree-benchmark-module", "-O1", "-std=c++17")
