"""macOS, on Apple silicon or Intel."""

from ireebench_async.core.device import Backend
from ireebench_async.core.hardware import Cluster, Cpu, Gpu, Profile
from ireebench_async.core.text import integer
from ireebench_async.platforms.base import GpuSearch, Platform
from ireebench_async.platforms.reply import ProbeReply
from ireebench_async.support.controller import canonical_arch

_PROBE = """if [ ! -d /proc/self ]; then
section status; echo "Uid: $(id -u)"
section sysctl; sysctl hw machdep.cpu.brand_string kern.osversion kern.bootsessionuuid
fi"""
# From the name under hw.optional to Linux's name, which is the one that a profile has.
_FEATURES = {
    "arm.FEAT_DotProd": "asimddp",
    "arm.FEAT_I8MM": "i8mm",
    "arm.FEAT_FP16": "asimdhp",
    "arm.FEAT_BF16": "bf16",
    "avx1_0": "avx",
    "avx2_0": "avx2",
    "fma": "fma",
    "f16c": "f16c",
}


class MacOS(Platform):
    name = "macos"
    sys_platform = "darwin"
    probe_scripts = (_PROBE,)

    stat_command = "stat -f '%z|%Fc|%m|%N'"
    sha256_command = "shasum -a 256"
    free_space_script = "df -Pk . | awk 'NR == 2 { print $4, 1024 }'"

    executable_format = "Mach-O"
    wheels_from = "macos"

    def recognises(self, reply: ProbeReply) -> bool:
        return reply.system == "Darwin"

    def read_profile(self, reply: ProbeReply) -> Profile:
        sysctl = reply.pairs("sysctl")
        cpu = _read_cpu(sysctl, canonical_arch(reply.machine))
        return Profile(
            platform=self.name,
            model=cpu.name or reply.machine,
            os_build=f"macOS {sysctl.get('kern.osversion', '')}",
            cpu=cpu,
            abis=(cpu.arch,),
            memory_bytes=integer(sysctl.get("hw.memsize")),
            boot_id=sysctl.get("kern.bootsessionuuid", ""),
            home=reply.home,
            hostname=reply.hostname,
            uid=reply.uid or 0,
            can_pin=False,
            memory_meter="bsd",
            properties=reply.properties(),
        )

    async def find_gpus(self, search: GpuSearch) -> list[Gpu]:
        if search.profile.cpu.arch != "aarch64":
            return []
        return [Gpu(name=search.profile.model, vendor="apple")]

    def default_backend(self, gpu: Gpu, target: str | None) -> Backend | None:
        if gpu.vendor == "apple":
            return "metal"
        return None

    def find_marked_script(self, variable: str, mark: str) -> str:
        # The brackets keep awk from finding the pattern in its own command line.
        return f"pids=$(ps axeww -o pid,command | awk '/[ ]{variable}={mark}/ {{ print $1 }}')"

    def wheel_tags(self, arch: str) -> list[str]:
        return [f"macosx_15_0_{arch.replace('aarch64', 'arm64')}"]


def _read_cpu(sysctl: dict[str, str], arch: str) -> Cpu:
    count = integer(sysctl.get("hw.logicalcpu")) or 1
    online = tuple(range(count))
    features = [name for key, name in _FEATURES.items() if sysctl.get(f"hw.optional.{key}") == "1"]
    return Cpu(
        arch=arch,
        name=sysctl.get("machdep.cpu.brand_string"),
        online=online,
        clusters=_performance_levels(sysctl, count) or (Cluster(online),),
        features=tuple(sorted(features)),
    )


def _performance_levels(sysctl: dict[str, str], count: int) -> tuple[Cluster, ...]:
    clusters = []
    end = count  # level 0 is the fastest, and its cores have the highest numbers
    for level in range(integer(sysctl.get("hw.nperflevels")) or 0):
        start = end - (integer(sysctl.get(f"hw.perflevel{level}.logicalcpu")) or 0)
        clusters.append(Cluster(tuple(range(start, end)), sysctl.get(f"hw.perflevel{level}.name")))
        end = start
    return tuple(clusters)


PLATFORM: Platform = MacOS()
