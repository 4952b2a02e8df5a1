"""A testbed phone's root folder: mksh, toybox, and plain files for sysfs."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ireebench_async.hardware.cpu import CPU_ROOT
from ireebench_async.testbed.install import PARTS, sh

SHELL_UID = 2000
_SCRIPTS = {
    "getprop": 'if [ $# = 0 ]; then sed "s/\\([^=]*\\)=\\(.*\\)/[\\1]: [\\2]/" /system/build.prop\n'
    'else sed -n "s/^$1=//p" /system/build.prop; fi',
    # The controller may have fewer cores than a phone, so the mask is recorded and not applied.
    "taskset": f"""read cpus <{CPU_ROOT}/present
(( 0x$1 && !(0x$1 >> (${{cpus##*[-,]}} + 1)) )) || {{ echo "taskset: Invalid argument" >&2; exit 1; }}
echo "$1" >>/data/taskset.log; shift
case $1 in */ld-linux-aarch64*) exec /usr/bin/qemu-aarch64 -L /none "$@";; esac; exec "$@\"""",
    "logcat": "exec tail -f /data/logcat",
    "dumpsys": 'cat "/data/dumpsys/$1" 2>/dev/null || echo "Can\'t find service: $1"',
    "cmd": 'echo "$@" >>/data/cmd.log; cat "/data/cmd/$1-$2" 2>/dev/null || exit 20',
    "input": "case $2 in *SLEEP) s=Asleep;; *) s=Awake;; esac; echo mWakefulness=$s >/data/dumpsys/power",
}
_LOADER = b"/lib64/ld-linux-x86-64.so.2"


@dataclass(frozen=True)
class PhoneImage:
    files: Mapping[str, str]
    properties: Mapping[str, str]
    su: str | None = "aosp"  # or "magisk"
    glibc: bool = True
    storage_mb: int | None = None
    scripts: Mapping[str, str] = field(default_factory=dict)


def plain_phone() -> PhoneImage:
    """An x86 phone with 4+2+2 cores, on which the runtime wheel's own tools run."""
    files = {f"{CPU_ROOT}/{name}": "0-7\n" for name in ("possible", "present", "online")}
    for cpus, top, capacity in [
        (range(4), 1803000, 160),
        (range(4, 6), 2253000, 498),
        (range(6, 8), 2802000, 1024),
    ]:
        clock = {
            "related_cpus": " ".join(map(str, cpus)),
            "scaling_available_frequencies": f"300000 {top // 2} {top}",
            "scaling_available_governors": "sched_pixel schedutil performance",
            "scaling_governor": "sched_pixel",
            **dict.fromkeys(["cpuinfo_min_freq", "scaling_min_freq"], 300000),
            **dict.fromkeys(
                ["cpuinfo_max_freq", "scaling_max_freq", "cpuinfo_cur_freq", "scaling_cur_freq"],
                top,
            ),
        }
        for cpu in cpus:
            files[f"{CPU_ROOT}/cpu{cpu}/cpu_capacity"] = f"{capacity}\n"
            files |= {
                f"{CPU_ROOT}/cpu{cpu}/cpufreq/{name}": f"{value}\n" for name, value in clock.items()
            }
    files["/sys/class/thermal/thermal_zone0/type"] = "cpu\n"
    files["/sys/class/thermal/thermal_zone0/temp"] = "31000\n"
    files["/data/dumpsys/battery"] = (
        "Current Battery Service state:\n  level: 100\n  scale: 100\n  temperature: 270\n"
    )
    properties = {
        "ro.product.model": "Lab Phone",
        "ro.product.cpu.abi": "x86_64",
        "ro.build.version.sdk": "34",
        "ro.build.version.release": "14",
        "sys.boot_completed": "1",
    }
    return PhoneImage(files, properties)


def write(path: Path, text: str | bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    path.chmod(mode)


@cache
def _programs() -> dict[str, Path]:
    applets = {name: Path("/usr/bin/toybox") for name in sh("toybox").split() if name != "su"}
    others = {
        name: Path(shutil.which(name) or "").resolve()
        for name in ("awk", "dd", "expr", "gzip", "tr")
    }
    return others | applets | {"sh": Path("/usr/bin/mksh")}


def lay_out(root: Path, image: PhoneImage, serial: str) -> str:
    """Makes the root folder, and returns the shell lines that boot it."""
    for folder in ("system/bin", "data/local/tmp", "usr", "bionc", "dev", "proc", "lab", "etc"):
        (root / folder).mkdir(parents=True)
    (root / "bin").symlink_to("system/bin")
    for name, program in _programs().items():
        (root / "system/bin" / name).symlink_to(
            program if image.glibc else f"/system/{program.name}"
        )
    if image.glibc:
        for link in ("lib", "lib64"):
            (root / link).symlink_to(f"usr/{link}")
    else:  # the phone's own programs get a loader where no Linux program would look for one
        for program in set(_programs().values()):
            write(
                root / "system" / program.name,
                program.read_bytes().replace(_LOADER, b"/bionc" + _LOADER[6:]),
                0o755,
            )
    for name, text in {**_SCRIPTS, **image.scripts}.items():
        write(root / "system/bin" / name, f"#!/system/bin/sh\n{text}\n", 0o755)
    if image.su and image.glibc:
        write(root / "system/bin/su", (PARTS / f"su-{image.su}").read_bytes(), 0o4755)
    for log in ("taskset.log", "cmd.log", "logcat", "dumpsys/power"):
        write(root / "data" / log, "", 0o666)
    write(
        root / "etc/passwd", f"root:*:0:0::/:/bin/sh\nshell:*:{SHELL_UID}:{SHELL_UID}::/:/bin/sh\n"
    )
    write(root / "etc/group", f"root:*:0:\nshell:*:{SHELL_UID}:\n")
    if image.storage_mb:
        sh(
            "mount",
            "-t",
            "tmpfs",
            "-o",
            f"size={image.storage_mb}m",
            "none",
            root / "data/local/tmp",
        )
    os.chown(root / "data/local/tmp", SHELL_UID, SHELL_UID)
    properties = {**image.properties, "ro.serialno": serial, "service.adb.listen_addrs": "tcp:5555"}
    write(
        root / "system/build.prop", "".join(f"{key}={value}\n" for key, value in properties.items())
    )
    for path, text in image.files.items():
        write(root / path.lstrip("/").replace("proc/", "etc/proc-"), text)
    _share_policies(root)
    libraries = "/lab/usr/lib/x86_64-linux-gnu"
    system = "mount --rbind /usr usr; mount -o remount,bind,ro usr" if image.glibc else ""
    return f"""cd {root}
{system}
mount --bind -o ro /usr/lib/x86_64-linux-gnu bionc; mount --bind -o ro {PARTS}/root lab
mount --rbind /dev dev; mount -t proc proc proc; mount -t tmpfs none dev/shm
mount --bind $boot_id proc/sys/kernel/random/boot_id
[ ! -f etc/proc-cpuinfo ] || mount --bind etc/proc-cpuinfo proc/cpuinfo
# No exec: a first process that stays root dies with its parent, and reaps orphans.
env -i PATH=/system/bin TMPDIR=/data/local/tmp {"" if image.glibc else "LD_LIBRARY_PATH=/bionc"} \\
  {shutil.which("chroot")} --userspec={SHELL_UID}:{SHELL_UID} . /bionc/ld-linux-x86-64.so.2 \\
  --library-path {libraries}/android:{libraries}:/bionc --preload /lab/props.so \\
  /lab/usr/lib/android-sdk/platform-tools/adbd || exit"""


def _share_policies(root: Path) -> None:
    """The cores of one frequency domain share one cpufreq folder, as they do in a real sysfs."""
    for related in sorted(root.glob(f"{CPU_ROOT[1:]}/cpu[0-9]*/cpufreq/related_cpus")):
        folder = related.parent
        policy = (
            root
            / CPU_ROOT[1:]
            / "cpufreq"
            / f"policy{related.read_text().replace('-', ' ').split()[0]}"
        )
        policy.parent.mkdir(exist_ok=True)
        shutil.rmtree(folder) if policy.exists() else folder.rename(policy)
        folder.symlink_to(f"../cpufreq/{policy.name}")
