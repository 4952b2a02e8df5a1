"""Facts about the machine that ireebench itself runs on."""

import getpass
import os
import platform
import re
import resource
import socket
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

_ARCHITECTURES = {
    "arm64": "aarch64",
    "arm64-v8a": "aarch64",
    "amd64": "x86_64",
    "i686": "x86",
    "i386": "x86",
}


def canonical_arch(name: str) -> str:
    name = name.strip().lower()
    if name.startswith(("armv", "armeabi")):
        return "arm"
    return _ARCHITECTURES.get(name, name)


def arch() -> str:
    return canonical_arch(platform.machine())


@cache
def cpu_identity() -> str:
    """Differs wherever the compiler's `host` may."""
    with suppress(OSError):
        text = Path("/proc/cpuinfo").read_text()
        lines = re.findall(r"(?m)^(?:model name|flags|Features|CPU part|isa)\s*:.*", text)
        return "\n".join(sorted(set(lines)))
    return socket.gethostname()


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # macOS has none
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory_bytes() -> int:
    """Physical memory, or a container's limit where that is lower."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


@cache
def boot_id() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""


@cache
def process_space() -> str:
    """Equal for two controllers exactly when they see the same process ids."""
    with suppress(OSError):
        return f"{boot_id()}/{os.readlink('/proc/self/ns/pid')}"
    return socket.gethostname()


def is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass  # it is someone else's
    return True


@cache
def person() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a user with no name, as in some containers
        user = str(os.getuid())
    return f"{user}@{socket.gethostname()}"


def cache_root() -> Path:
    chosen = os.environ.get("IREEBENCH_CACHE")
    if chosen:
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_cache_path("ireebench")


def raise_open_file_limit() -> None:
    """A device takes about five descriptors, and macOS starts with 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    if 0 <= soft < wanted:  # on Linux, no limit is -1
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
