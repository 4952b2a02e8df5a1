"""Learning what a machine is, in one round trip."""

import re

from ireebench_async.core.hardware import Cluster, Cpu, Profile
from ireebench_async.core.text import integer, printable
from ireebench_async.hardware.cpu import CPU_ROOT, cpus_in, read_cpu
from ireebench_async.hardware.sysfs import PROBED_FILES, parse_files
from ireebench_async.support.controller import canonical_arch
from ireebench_async.transport.base import Transport

_PROPERTIES = re.compile(
    r"ro\.(product\.|build\.(fingerprint|version\.)|hardware|soc\.|debuggable|serialno)|sys\.boot_c"
)
_SECTION = "@@ireebench "
_SCRIPT = f"""
part() {{ echo; echo "{_SECTION}$1"; }}
part uname; uname -snrm
part home; echo "$HOME"
part visible; echo "CUDA_VISIBLE_DEVICES=${{CUDA_VISIBLE_DEVICES-*}}"
echo "HIP_VISIBLE_DEVICES=${{HIP_VISIBLE_DEVICES-*}}"; echo "ROCR_VISIBLE_DEVICES=${{ROCR_VISIBLE_DEVICES-*}}"
part programs
for name in getprop taskset perl python3 nvidia-smi rocm-smi amd-smi vulkaninfo; do
  command -v $name >/dev/null && echo $name
done
for path in /usr/share/vulkan/icd.d/lvp_icd* /dev/dri/renderD*; do [ -e "$path" ] && echo "$path"; done
if [ -d /proc/self ]; then
  part files; grep -sH . {" ".join(PROBED_FILES)}
  part status; grep -shE '^(MemTotal|Cpus_allowed_list|Uid|PRETTY_NAME)' /proc/meminfo /proc/self/status /etc/os-release
  part cpuinfo; cores() {{ grep -E '^(processor|vendor_id|model name|flags|Features|CPU [ipv]|isa|uarch)' /proc/cpuinfo; }}
  if [ -e {CPU_ROOT}/cpu32 ]; then cores | awk '!/^flags/ || !seen[$0]++'; else cores; fi
  if [ -r /proc/device-tree/model ]; then
    part board; cat /proc/device-tree/model; part compatible; cat /proc/device-tree/compatible
  fi
else
  part status; echo "Uid: $(id -u)"
  part sysctl; sysctl hw machdep.cpu.brand_string kern.osversion kern.bootsessionuuid
fi
if command -v getprop >/dev/null; then
  part properties; getprop
  part time; /system/bin/time -v true 2>&1
else
  part python; python3 -V 2>&1
  part time; /usr/bin/time -f 'GNU time %M' true 2>&1
fi
"""


def _pairs(text: str, separator: str = ":") -> dict[str, str]:
    return {
        key.strip(): value.strip()
        for key, _, value in (line.partition(separator) for line in text.splitlines())
    }


async def probe(transport: Transport) -> Profile:
    return parse_probe((await transport.run(_SCRIPT, timeout=30)).stdout.replace(b"\0", b" "))


def parse_probe(output: bytes) -> Profile:
    sections = (part.partition("\n") for part in printable(output).split(_SECTION)[1:])
    parts = {name: body.strip() for name, _, body in sections}
    system, hostname, kernel, machine = [*parts.get("uname", "").split(), "", "", "", ""][:4]
    programs = parts.get("programs", "").split()
    status = _pairs(
        parts.get("status", "").replace("PRETTY_NAME=", "PRETTY_NAME:").replace('"', "")
    )
    files = parse_files(parts.get("files", ""))
    listed = re.findall(r"^\[(.+?)\]: \[(.*)\]$", parts.get("properties", ""), re.MULTILINE)
    properties = {key: value for key, value in listed if _PROPERTIES.match(key)}
    properties |= {
        key: value for key, value in _pairs(parts.get("visible", ""), "=").items() if value != "*"
    }
    properties |= {name: parts[name] for name in ("board", "compatible") if name in parts}
    properties["programs"] = " ".join(programs)
    uid = integer([*status.get("Uid", "").split(), ""][0])
    if system == "Darwin":
        return _macos(
            _pairs(parts.get("sysctl", "")),
            machine,
            hostname,
            parts.get("home", ""),
            uid or 0,
            properties,
        )

    android = "ro.product.cpu.abi" in properties or "ro.build.version.sdk" in properties
    arch = canonical_arch(properties.get("ro.product.cpu.abi", machine))
    cpu = read_cpu(
        files | {"/proc/cpuinfo": parts.get("cpuinfo", "")},
        arch,
        android=android,
        allowed=() if android else cpus_in(status.get("Cpus_allowed_list")),
    )
    abis = [
        canonical_arch(abi)
        for abi in properties.get("ro.product.cpu.abilist", "").split(",")
        if abi
    ]
    timer = parts.get("time", "")
    meters = {"toybox": "Max RSS" in timer, "gnu": "GNU time" in timer, "perl": "perl" in programs}
    linux_build = f"{status.get('PRETTY_NAME', system)}, kernel {kernel}"
    return Profile(
        platform="android" if android else "linux",
        model=properties.get("ro.product.model")
        or parts.get("board")
        or cpu.name
        or files.get("/sys/class/dmi/id/product_name")
        or machine,
        os_build=properties.get("ro.build.fingerprint")
        or f"Android {properties.get('ro.build.version.release', '')}"
        if android
        else linux_build,
        cpu=cpu,
        abis=tuple(dict.fromkeys([arch, *abis])),
        memory_bytes=(integer(status.get("MemTotal", "").removesuffix("kB")) or 0) * 1024 or None,
        boot_id=files.get("/proc/sys/kernel/random/boot_id", ""),
        home=parts.get("home", ""),
        hostname=hostname,
        uid=-1 if uid is None else uid,
        cpuset=files.get("/proc/self/cpuset") if android else None,
        can_pin="taskset" in programs,
        memory_meter=next((name for name, works in meters.items() if works), None),
        python=found[1]
        if (found := re.match(r"Python (3\.\d+)", parts.get("python", "")))
        else None,
        properties=properties,
        files=files,
    )


def _macos(
    sysctl: dict[str, str],
    machine: str,
    hostname: str,
    home: str,
    uid: int,
    properties: dict[str, str],
) -> Profile:
    count = integer(sysctl.get("hw.logicalcpu")) or 1
    clusters, above = [], count  # the fastest level has the highest numbers
    for level in range(integer(sysctl.get("hw.nperflevels")) or 0):
        cores = integer(sysctl.get(f"hw.perflevel{level}.logicalcpu")) or 0
        clusters.append(
            Cluster(tuple(range(above - cores, above)), sysctl.get(f"hw.perflevel{level}.name"))
        )
        above -= cores
    names = {
        "arm.FEAT_DotProd": "asimddp",
        "arm.FEAT_I8MM": "i8mm",
        "arm.FEAT_FP16": "asimdhp",
        "arm.FEAT_BF16": "bf16",
        "avx1_0": "avx",
        "avx2_0": "avx2",
        "fma": "fma",
        "f16c": "f16c",
    }
    cpu = Cpu(
        arch=canonical_arch(machine),
        name=sysctl.get("machdep.cpu.brand_string"),
        online=tuple(range(count)),
        clusters=tuple(clusters) or (Cluster(tuple(range(count))),),
        features=tuple(
            sorted(name for key, name in names.items() if sysctl.get(f"hw.optional.{key}") == "1")
        ),
    )
    return Profile(
        platform="macos",
        model=cpu.name or machine,
        os_build=f"macOS {sysctl.get('kern.osversion', '')}",
        cpu=cpu,
        abis=(cpu.arch,),
        memory_bytes=integer(sysctl.get("hw.memsize")),
        boot_id=sysctl.get("kern.bootsessionuuid", ""),
        home=home,
        hostname=hostname,
        uid=uid,
        can_pin=False,
        memory_meter="bsd",
        properties=properties,
    )
