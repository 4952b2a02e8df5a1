"""Getting what the testbed needs. Debian 12 on x86-64, as root."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import platformdirs

from ireebench_async.core.case import digest_of
from ireebench_async.core.errors import UsageError
from ireebench_async.support import controller

SOURCES = Path(__file__).parent
PARTS = platformdirs.user_cache_path("ireebench-testbed")
_PROGRAMS = {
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
]


def sh(*argv: object, cwd: Path | None = None, input: str | None = None) -> str:
    env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    done = subprocess.run(
        [str(word) for word in argv], cwd=cwd, env=env, input=input, capture_output=True, text=True
    )
    if done.returncode:
        raise UsageError(
            f"the testbed failed at `{' '.join(map(str, argv))}`: {done.stderr.strip()[-500:]}"
        )
    return done.stdout


def _unpack_adbd() -> None:
    """From backports, into our own folder: installing it would replace the system's adb."""
    mirror = sh("apt-get", "indextargets", "--format", "$(REPO_URI)", "Release: bookworm").split()[
        0
    ]
    apt = PARTS / "apt"
    for folder in ("lists/partial", "cache/archives/partial", "parts", "debs"):
        (apt / folder).mkdir(parents=True, exist_ok=True)
    key = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
    (apt / "sources.list").write_text(
        "".join(f"deb {key} {mirror} {s} main\n" for s in ("bookworm", "bookworm-backports"))
    )
    private = [
        f"-oDir::Etc::sourcelist={apt}/sources.list",
        f"-oDir::Etc::sourceparts={apt}/parts",
        f"-oDir::State::lists={apt}/lists",
        f"-oDir::Cache={apt}/cache",
        "-oAPT::Sandbox::User=root",
        "-qq",
    ]
    sh("apt-get", *private, "update")
    sh(
        "apt-get",
        *private,
        "-tbookworm-backports",
        "download",
        *_ADBD_PACKAGES,
        "libprotobuf32",
        cwd=apt / "debs",
    )
    for deb in (apt / "debs").glob("*.deb"):
        sh("dpkg", "-x", deb, PARTS / "root")
    shutil.rmtree(apt)


def install() -> None:
    """Raises `UsageError` with the reason where this machine cannot have a testbed."""
    release = Path("/etc/os-release")
    if (
        os.geteuid()
        or controller.arch() != "x86_64"
        or not release.exists()
        or "bookworm" not in release.read_text()
    ):
        raise UsageError(
            "the testbed needs root on Debian 12 for x86-64. A privileged debian:12 container will do."
        )
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    PARTS.mkdir(parents=True, exist_ok=True)
    stamp = (
        PARTS / f"ready-{digest_of([path.read_text() for path in sorted(SOURCES.glob('*.cc'))])}"
    )
    with (PARTS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        missing = [package for program, package in _PROGRAMS.items() if not shutil.which(program)]
        if stamp.exists() and not missing:
            return
        sh("apt-get", "update", "-qq")
        if missing:
            sh("apt-get", "install", "-yqq", "--no-install-recommends", *missing)
        _unpack_adbd()
        sh(
            "g++",
            "-std=c++17",
            "-shared",
            "-fPIC",
            SOURCES / "props.cc",
            "-o",
            PARTS / "root/props.so",
        )
        sh("g++", SOURCES / "su.cc", "-o", PARTS / "su-aosp")
        sh("g++", "-DMAGISK", SOURCES / "su.cc", "-o", PARTS / "su-magisk")
        (PARTS / "stand-in").mkdir(exist_ok=True)
        sh(
            "g++",
            "-O1",
            "-std=c++17",
            SOURCES / "stand_in.cc",
            "-o",
            PARTS / "stand-in/iree-benchmark-module",
        )
        stamp.touch()
