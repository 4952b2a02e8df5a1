"""A testbed phone from what `doctor --dump` saved of a real one."""

import json
import re
from pathlib import Path, PurePosixPath

from ireebench_async.core.errors import UsageError
from ireebench_async.core.text import cpu_list
from ireebench_async.device.dump import CPUINFO, Dump, read_dump
from ireebench_async.hardware.cpu import CPU_ROOT, cpus_in, online_cpus
from ireebench_async.testbed.hazards import with_pages
from ireebench_async.testbed.phone import PhoneImage

# A dump comes from a stranger, and is laid out by root.
_PATH = re.compile(r"/sys(/\w[\w.:,@+-]{0,200})+")
_PROPERTY = re.compile(r"[\w.-]+=[^\n\r]*")
_SERVICE_FILES = {
    "thermalservice": "/data/dumpsys/thermalservice",
    "battery": "/data/dumpsys/battery",
    "power": "/data/dumpsys/power",
    "features": "/data/features",
}
_SU_DIALECTS = {"su": "aosp", "su -c": "magisk"}


def _files(dump: Dump, path: Path) -> dict[str, str]:
    files = {name: text for name, text in dump.files.items() if name.startswith(("/sys/", CPUINFO))}
    folders = {str(folder) for name in files for folder in PurePosixPath(name).parents}
    for name in files:
        if name in folders or not (name == CPUINFO or _PATH.fullmatch(name)):
            raise UsageError(f"{path}: '{name}' is no file of a phone's.")
    # The testbed's taskset does arithmetic on this.
    present = cpus_in(files.get(f"{CPU_ROOT}/present")) or online_cpus(files)
    if not present:
        raise UsageError(f"{path}: it lists no CPUs.")
    files[f"{CPU_ROOT}/present"] = f"{cpu_list(present)}\n"
    for name, file in _SERVICE_FILES.items():
        files[file] = dump.services.get(name, "")
    if dump.gpus:
        files["/data/cmd/gpu-vkjson"] = json.dumps({"deviceName": dump.gpus[0].name})
    return files


def phone_from(path: Path) -> PhoneImage:
    """It has the real one's files as they were at that moment. They do not move."""
    dump = read_dump(path)
    if dump.platform != "android":
        raise UsageError(
            f"{path}: this is of a {dump.platform} host, and only phones can be booted."
        )
    properties = {
        key: value
        for key, value in dump.properties.items()
        if _PROPERTY.fullmatch(f"{key}={value}")
    }
    su = _SU_DIALECTS.get(dump.root or "")
    image = PhoneImage(_files(dump, path), properties, su, root_only=dump.root_only)
    return with_pages(image, dump.page_bytes) if dump.page_bytes else image
