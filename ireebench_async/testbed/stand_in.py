"""Modules for the stand-in tool, which uses no CPU and reports what the module's name says."""

from pathlib import Path

from ireebench_async.artifacts.targets import TARGETS
from ireebench_async.artifacts.toolchain import compiler_folder
from ireebench_async.support.files import replacing, write_atomically
from ireebench_async.testbed.install import PARTS, sh

TOOLS = PARTS / "stand-in"
_TEMPLATE = PARTS / "stand-in.vmfb"


def _module_name(hold_ms: int, latency_us: int, noise_percent: int, salt: int) -> str:
    """Of a fixed length, so that one name can replace another in a compiled module."""
    return f"standin_{hold_ms:06}_{latency_us:08}_{noise_percent:02}_{salt:06}"


_BLANK_NAME = _module_name(0, 0, 0, 0)


def _template() -> bytes:
    if not _TEMPLATE.exists():
        compiler = compiler_folder() / "iree-compile"
        source = f"module @{_BLANK_NAME} {{ func.func @main() {{ return }} }}"
        with replacing(_TEMPLATE) as partial:
            sh(compiler, "-", *TARGETS["vmvx"].flags, "-o", partial, input=source)
    return _TEMPLATE.read_bytes()


def write_module(
    path: Path, *, hold_ms: int = 10, latency_us: int = 1000, noise_percent: int = 0, salt: int = 0
) -> Path:
    """A real module that holds the device for `hold_ms`. `salt` makes equal ones differ."""
    name = _module_name(hold_ms, latency_us, noise_percent, salt)
    write_atomically(path, _template().replace(_BLANK_NAME.encode(), name.encode()))
    return path
