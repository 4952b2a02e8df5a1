"""What Android and Linux share: the kernel, with its /proc and /sys."""

import re

from ireebench_async.core.hardware import Profile
from ireebench_async.core.text import integer
from ireebench_async.hardware.cpu import CPU_ROOT, read_cpu
from ireebench_async.hardware.sysfs import KFD_NODES, PROBED_FILES, parse_files
from ireebench_async.platforms.base import Platform, SocketState
from ireebench_async.platforms.reply import ProbeReply
from ireebench_async.support.scripts import Script

PROBE = Script(__file__, "procfs.sh").with_variables(
    sysfs_files=" ".join(PROBED_FILES), cpu_root=CPU_ROOT, kfd_nodes=KFD_NODES
)
_TIMED = re.compile(r"GNU time (?P<kibibytes>\d{1,18})(\s+status (?P<status>\d+))?")
_SIGKILL = "9"
_TCP_STATES = {"LISTEN": "0A", "ESTABLISHED": "01"}  # as /proc/net/tcp writes them
_SIGNALS = {
    1: "SIGHUP",
    2: "SIGINT",
    4: "SIGILL",
    5: "SIGTRAP",
    6: "SIGABRT",
    7: "SIGBUS",
    8: "SIGFPE",
    9: "SIGKILL",
    11: "SIGSEGV",
    13: "SIGPIPE",
    15: "SIGTERM",
    24: "SIGXCPU",
    25: "SIGXFSZ",
    31: "SIGSYS",
}


class ProcfsPlatform(Platform):
    stat_command = "stat -c '%s|%z|%Y|%n'"
    sha256_command = "sha256sum"
    free_space_script = "stat -f -c '%a %S' ."
    clock_script = "read now _ </proc/uptime; now=${now%.*}"
    signal_names = _SIGNALS
    has_sensor_files = True

    def find_marked_script(self, variable: str, mark: str) -> str:
        return (
            f"pids=; for file in $(grep -lsa {variable}={mark} /proc/[0-9]*/environ); do "
            'file=${file#/proc/}; pids="$pids ${file%/*}"; done'
        )

    def sockets_script(self, port: int, state: SocketState) -> str:
        # The words are the sockets' inodes, which are in the tenth column of /proc/net/tcp.
        descriptors = "for pid in $pids; do ls -l /proc/$pid/fd; done"
        on_port = f'$2 ~ /:{port:04X}$/ && $4 == "{_TCP_STATES[state]}"'
        return (
            f'{descriptors} | grep -o "socket:.*" | tr -c 0-9 " "; echo; '
            f"cat /proc/net/tcp /proc/net/tcp6 | awk '{on_port} {{ print $10 }}'"
        )


def kernel_profile(
    reply: ProbeReply,
    *,
    platform: str,
    os_build: str,
    arch: str,
    is_phone: bool = False,
    allowed_cpus: tuple[int, ...] = (),
) -> Profile:
    """As much of a profile as the kernel tells."""
    files = parse_files(reply.text("files"))
    cpu_files = files | {"/proc/cpuinfo": reply.text("cpuinfo")}
    cpu = read_cpu(cpu_files, arch, is_phone=is_phone, allowed=allowed_cpus)
    product = files.get("/sys/class/dmi/id/product_name")
    return Profile(
        platform=platform,
        model=reply.text("board") or cpu.name or product or reply.machine,
        os_build=os_build,
        cpu=cpu,
        abis=(cpu.arch,),
        memory_bytes=_memory_bytes(reply),
        boot_id=files.get("/proc/sys/kernel/random/boot_id", ""),
        home=reply.home,
        hostname=reply.hostname,
        uid=-1 if reply.uid is None else reply.uid,
        can_pin="taskset" in reply.programs,
        memory_meter=_memory_meter(reply),
        page_bytes=integer(reply.text("pages")),
        properties=reply.properties(),
        files=files,
    )


def _memory_bytes(reply: ProbeReply) -> int | None:
    total = reply.pairs("status").get("MemTotal", "")
    kilobytes = integer(total.removesuffix("kB"))
    if not kilobytes:
        return None
    return kilobytes * 1024


def _memory_meter(reply: ProbeReply) -> str | None:
    if "Max RSS" in reply.text("time"):
        return "toybox"
    timed = _TIMED.search(reply.text("time"))
    if timed and timed["status"] != _SIGKILL:
        return "gnu"
    if "perl" in reply.programs:
        return "perl"
    # BusyBox's takes GNU's flags, and gives signal N as status N. Older ones also take the
    # kernel's kibibytes for pages.
    true_peak = integer(reply.pairs("time").get("VmHWM", "").removesuffix("kB"))
    if timed and true_peak and int(timed["kibibytes"]) < 2 * true_peak:
        return "busybox"
    return None
