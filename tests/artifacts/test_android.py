"""There is no NDK here, so CMake is a stand-in that records what it is asked."""

import os
import tomllib
from pathlib import Path

from ireebench_async.testbed.phone import write

CMAKE = """#!/bin/sh
printf '%s|' "$@" >>calls; echo >>calls
[ "$1" = --build ] || exit 0
mkdir -p "$2/tools"
for tool in iree-benchmark-module iree-run-module; do echo "$2" >"$2/tools/$tool"; done
"""
COMPLAINTS_BY_MISSING_FILE = {
    "my iree/runtime/src/iree/x": "not a checkout",
    "my iree/third_party/flatcc/CMakeLists.txt": "submodules",
    "ndk/build/cmake/android.toolchain.cmake": "not an Android NDK",
}


def test_both_flavours_are_built_and_the_lines_for_devices_toml_printed(cli, tmp_path, monkeypatch):
    write(Path("bin/cmake"), CMAKE, 0o755)
    write(Path("bin/ninja"), "", 0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    command = ["tools", "build-android", "--iree-source=my iree", "--ndk=ndk"]
    for missing, complaint in COMPLAINTS_BY_MISSING_FILE.items():
        assert complaint in cli(*command, status=2).stderr
        write(Path(missing), "")

    folders = tomllib.loads(cli(*command).stdout)["defaults"]["adb"]
    assert Path(folders["traced_tools"], "iree-benchmark-module").read_text().endswith("traced\n")

    calls = [set(line.split("|")) for line in Path("calls").read_text().splitlines()]
    _host, normal, traced = calls[::2]  # each is configured, then built
    in_both = {
        f"{tmp_path}/my iree",
        "-DANDROID_ABI=arm64-v8a",
        "-DANDROID_PLATFORM=android-29",
        "-DIREE_BUILD_COMPILER=OFF",
    }
    assert len(calls) == 6
    assert in_both <= normal & traced
    assert "-DIREE_ENABLE_RUNTIME_TRACING=ON" in traced - normal
