"""Which programs a device gets."""

import struct
from pathlib import Path

import pytest

from ireebench_async.artifacts.tools import iree_tool, pip_platform_flags, user_tool
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError
from ireebench_async.core.hardware import Cpu
from ireebench_async.testbed.phone import write
from tests import samples

X86_ELF = b"\x7fELF".ljust(18, b"\0") + struct.pack("<H", 62)
ARM_ELF = b"\x7fELF".ljust(18, b"\0") + struct.pack("<H", 183)
MACH_O = b"\xcf\xfa\xed\xfe"


def program(path, content):
    write(Path(path), content, 0o755)
    return Path(path).absolute()


@pytest.mark.parametrize(
    ("platform", "content", "message"),
    [
        ("android", X86_ELF, "built for x86_64, and the device is aarch64. Build .* with the NDK"),
        ("linux", X86_ELF, "built for x86_64, .* Rebuild it"),
        ("linux", MACH_O, "built for macOS"),
        ("macos", ARM_ELF, "built for Linux"),
    ],
    ids=range(4),
)
async def test_a_program_that_the_device_cannot_run_is_refused(platform, content, message):
    with pytest.raises(CaseError, match=message):
        await user_tool(Workshop(), program("t/tool", content), samples.profile(platform=platform))


async def test_a_program_brings_its_libraries_and_a_script_its_whole_folder():
    program("t/libx.so.1", ARM_ELF)
    binary = await user_tool(Workshop(), program("t/tool", ARM_ELF), samples.profile())
    script = await user_tool(Workshop(), program("t/script", "#!/bin/sh"), samples.profile())
    assert set(binary.bundles["tool"].files) == {"tool", "libx.so.1"}
    assert binary.argv[1].startswith("LD_LIBRARY_PATH=")
    assert set(script.bundles["tool"].files) == {"script", "tool", "libx.so.1"}
    assert len(script.argv) == 1


@pytest.mark.parametrize(("platform", "source"), [("linux", "build"), ("android", "tools")])
async def test_a_build_on_the_controller_serves_a_host_and_never_a_phone(platform, source):
    for folder in ("build", "tools"):
        program(f"{folder}/tool", "#!/bin/sh")
        program(f"{folder}/from-{folder}", "")
    device = Device(name="d", transport="ssh", tools=str(Path("tools").absolute()))
    profile = samples.profile(platform=platform)
    tool = await iree_tool(Workshop(), device, profile, "tool", build=str(Path("build").absolute()))
    assert f"from-{source}" in tool.bundles["tool"].files


async def test_a_phone_with_its_own_tools_is_not_traced_by_the_wheel():
    device = Device(name="d", transport="adb", tools="tools")
    with pytest.raises(CaseError, match=r"no `traced_tools`\. `ireebench tools build-android`"):
        await iree_tool(Workshop(), device, samples.profile(), "tool", traced=True)


async def test_an_architecture_without_a_wheel_needs_tools():
    board = samples.profile(platform="linux", cpu=Cpu(arch="riscv64"))
    with pytest.raises(CaseError, match=r"^IREE has no wheel for riscv64\. Set `tools`$"):
        await iree_tool(Workshop(), Device(name="d", transport="ssh"), board, "tool")


def test_pip_is_told_the_platforms_own_tags():
    assert pip_platform_flags("aarch64", "macos", "3.12")[-1] == "--platform=macosx_15_0_arm64"
    assert "--platform=manylinux_2_28_aarch64" in pip_platform_flags("aarch64", "linux", "3.12")
