"""Modules for the stand-in tool, which uses no CPU and reports whatever the module's name says."""

from pathlib import Path

from ireebench_async.artifacts.targets import TARGETS
from ireebench_async.artifacts.toolchain import compiler_folder
from ireebench_async.support.files import replacing, write_atomically
from ireebench_async.testbed.install import PARTS, sh

TOOLS = PARTS / "stand-in"
_NAME = "standin_{:06}_{:08}_{:02}_{:06}"


def write_module(
    path: Path, *, hold_ms: int = 10, latency_us: int = 1000, noise_percent: int = 0, salt: int = 0
) -> Path:
    """A real module that holds the device for `hold_ms`. `salt` makes otherwise equal ones differ."""
    template, blank = PARTS / "stand-in.vmfb", _NAME.format(0, 0, 0, 0)
    if not template.exists():
        source = f"module @{blank} {{ func.func @main() {{ return }} }}"
        with replacing(template) as partial:
            sh(
                compiler_folder() / "iree-compile",
                "-",
                *TARGETS["vmvx"].flags,
                "-o",
                partial,
                input=source,
            )
    name = _NAME.format(hold_ms, latency_us, noise_percent, salt)
    write_atomically(path, template.read_bytes().replace(blank.encode(), name.encode()))
    return path
