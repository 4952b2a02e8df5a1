"""A testbed phone's root folder: mksh, toybox, and plain files for sysfs."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ireebench_async.hardware.cpu import CPU_ROOT, cpus_in
from ireebench_async.support.scripts import Script
from ireebench_async.testbed.install import PARTS, sh

SHELL_UID = 2000
ADBD_PORT = 5555
_BOOT = Script(__file__, "boot_phone.sh")
# Android's own commands. They read and write files under /data, which tests can get at.
COMMANDS = {
    "getprop": Script(__file__, "getprop.sh").text,
    "taskset": Script(__file__, "taskset.sh").with_variables(cpu_root=CPU_ROOT),
    "input": Script(__file__, "input.sh").text,
    "logcat": "exec tail -f /data/logcat",
    "dumpsys": 'cat "/data/dumpsys/$1" 2>/dev/null || echo "Can\'t find service: $1"',
    "cmd": Script(__file__, "cmd.sh").text,
    "pm": "cat /data/features 2>/dev/null",
    "dd": Script(__file__, "dd.sh").text,
}
DAEMON = "/system/bin/vendor-daemon"
# It waits on a pipe that nobody writes to, since `sleep` would show among the phone's processes.
_PAUSE = 'pause() { read -t "$1" _ <>/system/idle; true; }'
_STATE_FILES = (
    "taskset.log",
    "cmd.log",
    "logcat",
    "dumpsys/power",
    "wakelock",
    "refusals",
    "magisk",
)
# The paths are equally long, so that one can replace the other inside a program.
_LINUX_LOADER = b"/lib64/ld-linux-x86-64.so.2"
_HIDDEN_LOADER = b"/bionc/ld-linux-x86-64.so.2"


@dataclass(frozen=True)
class PhoneImage:
    files: Mapping[str, str]  # by absolute path
    properties: Mapping[str, str]
    su: str | None = "aosp"  # or "magisk"
    glibc: bool = True  # whether Linux programs run as they are, which on a real phone they do not
    storage_mb: int | None = None  # a limit on /data/local/tmp
    scripts: Mapping[str, str] = field(default_factory=dict)  # more commands, or replacements
    root_only: tuple[str, ...] = ()  # files that no other user may read
    owners: Mapping[str, int] = field(default_factory=dict)  # of files that are not root's
    daemon: str = ""  # a script that runs as root from the boot on. It may call `pause SECONDS`


def _cluster_files(cpus: range, *, top_khz: int, capacity: int) -> dict[str, str]:
    lowest_khz = 300_000
    cpufreq = {
        "related_cpus": " ".join(map(str, cpus)),
        "scaling_available_frequencies": f"{lowest_khz} {top_khz // 2} {top_khz}",
        "scaling_available_governors": "sched_pixel schedutil performance",
        "scaling_governor": "sched_pixel",
        "cpuinfo_min_freq": lowest_khz,
        "scaling_min_freq": lowest_khz,
        "cpuinfo_max_freq": top_khz,
        "scaling_max_freq": top_khz,
        "cpuinfo_cur_freq": top_khz,
        "scaling_cur_freq": top_khz,
    }
    files = {}
    for cpu in cpus:
        files[f"{CPU_ROOT}/cpu{cpu}/cpu_capacity"] = f"{capacity}\n"
        for name, value in cpufreq.items():
            files[f"{CPU_ROOT}/cpu{cpu}/cpufreq/{name}"] = f"{value}\n"
    return files


def plain_phone() -> PhoneImage:
    """An x86 phone with 4+2+2 cores, on which the runtime wheel's own tools run."""
    files = {
        f"{CPU_ROOT}/possible": "0-7\n",
        f"{CPU_ROOT}/present": "0-7\n",
        f"{CPU_ROOT}/online": "0-7\n",
        **_cluster_files(range(4), top_khz=1_803_000, capacity=160),
        **_cluster_files(range(4, 6), top_khz=2_253_000, capacity=498),
        **_cluster_files(range(6, 8), top_khz=2_802_000, capacity=1024),
        "/sys/class/thermal/thermal_zone0/type": "cpu\n",
        "/sys/class/thermal/thermal_zone0/temp": "31000\n",
        "/data/dumpsys/battery": (
            "Current Battery Service state:\n  level: 100\n  scale: 100\n  temperature: 270\n"
        ),
    }
    properties = {
        "ro.product.model": "Lab Phone",
        "ro.product.cpu.abi": "x86_64",
        "ro.build.version.sdk": "34",
        "ro.build.version.release": "14",
        "sys.boot_completed": "1",
    }
    return PhoneImage(files, properties)


def write(path: Path, text: str | bytes, mode: int = 0o644) -> None:
    if isinstance(text, str):
        text = text.encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # it may be a link to one of the controller's own programs
    path.write_bytes(text)
    path.chmod(mode)


def lay_out(root: Path, image: PhoneImage, serial: str) -> str:
    """Makes the root folder, and returns the shell lines that boot it."""
    for folder in ("system/bin", "data/local/tmp", "usr", "bionc", "dev", "proc", "lab", "etc"):
        (root / folder).mkdir(parents=True)
    (root / "bin").symlink_to("system/bin")
    if image.glibc:
        _link_programs(root)
    else:
        _copy_programs(root)
    _add_commands(root, image)
    _add_users(root)
    _add_storage(root / "data/local/tmp", image.storage_mb)
    _add_properties(root, image, serial)
    _add_files(root, image)
    _share_policies(root / CPU_ROOT.lstrip("/"))
    return _BOOT.with_variables(
        root=root,
        adbd_root=PARTS / "root",
        glibc="yes" if image.glibc else "no",
        chroot=shutil.which("chroot"),
        daemon=DAEMON,
        user_flag=f"--userspec={SHELL_UID}:{SHELL_UID}",
    )


def _add_files(root: Path, image: PhoneImage) -> None:
    for path, text in image.files.items():
        mode = 0o644
        if path in image.root_only:
            mode = 0o400
        elif path.startswith("/data/"):
            mode = 0o666  # the commands keep their state there
        # A real /proc will cover the folder, so its files wait in /etc to be mounted over that.
        file = root / path.lstrip("/").replace("proc/", "etc/proc-")
        write(file, text, mode)
        if path in image.owners:
            os.chown(file, image.owners[path], image.owners[path])


@cache
def _programs() -> dict[str, Path]:
    """The controller's program that each of a phone's commands stands for."""
    programs = {}
    for name in ("awk", "dd", "expr", "gzip", "tr"):  # in case this toybox lacks them
        programs[name] = Path(shutil.which(name) or "").resolve()
    programs["gnu-dd"] = programs.pop("dd")
    for name in sh("toybox").split():
        if name != "su":
            programs[name] = Path("/usr/bin/toybox")
    programs["sh"] = Path("/usr/bin/mksh")
    return programs


def _link_programs(root: Path) -> None:
    """The links lead into the controller's /usr, which the phone mounts as it boots."""
    for name, program in _programs().items():
        (root / "system/bin" / name).symlink_to(program)
    for folder in ("lib", "lib64"):
        (root / folder).symlink_to(f"usr/{folder}")


def _copy_programs(root: Path) -> None:
    """The copies get a loader where no other Linux program would look for one."""
    for name, program in _programs().items():
        (root / "system/bin" / name).symlink_to(f"/system/{program.name}")
    for program in set(_programs().values()):
        patched = program.read_bytes().replace(_LINUX_LOADER, _HIDDEN_LOADER)
        write(root / "system" / program.name, patched, 0o755)


def _add_commands(root: Path, image: PhoneImage) -> None:
    for name, script in {**COMMANDS, **image.scripts}.items():
        write(root / "system/bin" / name, f"#!/system/bin/sh\n{script}\n", 0o755)
    if image.su and image.glibc:
        write(root / "system/bin/su", (PARTS / f"su-{image.su}").read_bytes(), 0o4755)
    for name in _STATE_FILES:
        write(root / "data" / name, "", 0o666)
    if image.daemon:
        os.mkfifo(root / "system/idle")
        write(root / DAEMON.lstrip("/"), f"#!/system/bin/sh\n{_PAUSE}\n{image.daemon}\n", 0o755)


def _add_users(root: Path) -> None:
    passwd = f"root:*:0:0::/:/bin/sh\nshell:*:{SHELL_UID}:{SHELL_UID}::/:/bin/sh\n"
    write(root / "etc/passwd", passwd)
    write(root / "etc/group", f"root:*:0:\nshell:*:{SHELL_UID}:\n")


def _add_storage(folder: Path, limit_mb: int | None) -> None:
    if limit_mb:
        sh("mount", "-t", "tmpfs", "-o", f"size={limit_mb}m", "none", folder)
    os.chown(folder, SHELL_UID, SHELL_UID)


def _add_properties(root: Path, image: PhoneImage, serial: str) -> None:
    properties = {
        **image.properties,
        "ro.serialno": serial,
        "service.adb.listen_addrs": f"tcp:{ADBD_PORT}",
    }
    lines = [f"{name}={value}\n" for name, value in properties.items()]
    write(root / "system/build.prop", "".join(lines))


def _share_policies(cpu_root: Path) -> None:
    """The cores of one frequency domain share one cpufreq folder, as they do in a real sysfs."""
    for related_cpus in sorted(cpu_root.glob("cpu[0-9]*/cpufreq/related_cpus")):
        folder = related_cpus.parent
        first_cpu = min(cpus_in(related_cpus.read_text().strip()), default=0)
        policy = cpu_root / "cpufreq" / f"policy{first_cpu}"
        policy.parent.mkdir(exist_ok=True)
        if policy.exists():
            shutil.rmtree(folder)
        else:
            folder.rename(policy)
        folder.symlink_to(f"../cpufreq/{policy.name}")
