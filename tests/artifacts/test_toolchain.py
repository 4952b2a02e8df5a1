from pathlib import Path

import pytest

from ireebench_async.artifacts.toolchain import build_files, check_build, in_build
from ireebench_async.core.errors import UsageError
from ireebench_async.testbed.phone import write


@pytest.mark.parametrize("place", ["b/tools/iree-compile", "b/bin/iree-compile", "b/iree-compile"])
def test_a_program_is_found_in_each_kind_of_build_folder(place, tmp_path):
    write(Path(place), "")
    assert in_build("b", "iree-compile") == Path(place)
    assert in_build("b", "iree-lld") is None
    assert check_build("b") == str(tmp_path / "b")


def test_a_folder_without_irees_programs_is_refused():
    write(Path("b/tools/other"), "")
    with pytest.raises(UsageError, match="the build b: found neither iree-compile nor"):
        check_build("b")


def test_a_copy_of_a_build_has_only_the_programs_in_use_and_their_libraries(tmp_path):
    used = {
        "tools/iree-compile": tmp_path / "b/bin/iree-compile",
        "tools/libtracy.so.1": tmp_path / "b/bin/libtracy.so.1",
        "lib/libIREECompiler.so": tmp_path / "b/lib/libIREECompiler.so",
    }
    for path in [*used.values(), Path("b/bin/iree-opt"), Path("b/lib/libLLVM.a")]:
        write(path, "")
    assert build_files(str(tmp_path / "b")) == used
