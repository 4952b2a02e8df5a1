from pathlib import Path

import pytest
from msgspec.structs import replace

from ireebench_async.core.case import Target
from ireebench_async.core.device import Device
from ireebench_async.core.errors import UsageError
from ireebench_async.core.result import Dispatch
from ireebench_async.kernel.folder import (
    Manifest,
    check_unedited,
    index_rows,
    open_workbench,
    write_index,
)
from ireebench_async.support.files import to_json
from tests.samples import case

FOLDER = Path("k")
ASSEMBLY = """\
\t.type\tf_dispatch_0,@function
f_dispatch_0:
\t.type\thelper,@function
helper:
\t.type\t"f$async_dispatch_1",%function
"f$async_dispatch_1":
"""
MANIFEST = Manifest(
    case=case(target=Target("x86_64", "cpu", ("--flag=a b",))),
    arch="x86_64",
    assembly="m.s",
    device=Device(name="host", transport="local"),
)


@pytest.fixture
def bench():
    (FOLDER / "original").mkdir(parents=True)
    (FOLDER / "kernel.json").write_bytes(to_json(MANIFEST))
    (FOLDER / "m.s").write_text(ASSEMBLY)
    (FOLDER / "original/m.s.txt").write_text(ASSEMBLY)
    return open_workbench(FOLDER)


def test_the_model_is_looked_for_in_the_folder(bench):
    assert bench.case.model.source == str(FOLDER.absolute() / "m.mlir")


def test_the_index_gives_each_dispatchs_label_with_the_timed_ones_first(bench):
    timed = (Dispatch("f$async_dispatch_1", 1, 3000, 0.75), Dispatch("fill", 1, 1000, 0.25))
    rows = index_rows(bench, timed)
    assert rows == [
        ("f$async_dispatch_1", 6, "3.000 us", "75.0%"),
        ("fill", 0, "1.000 us", "25.0%"),
        ("f_dispatch_0", 2, "", ""),
    ]
    write_index(bench, rows)
    lines = (FOLDER / "index.md").read_text().splitlines()
    assert lines[0] == "# m on host"
    assert lines[4] == "| `f$async_dispatch_1` | 6 | 3.000 us | 75.0% |"
    assert lines[-1] == "    '--flag=a b'"


@pytest.mark.parametrize("name", ["m.s", "mine.s"])
def test_assembly_that_is_not_the_original_counts_as_edited(bench, name):
    check_unedited(FOLDER)
    (FOLDER / name).write_text(ASSEMBLY + "nop\n")
    with pytest.raises(UsageError, match=f"{name} has been edited"):
        check_unedited(FOLDER)


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ({}, "not a folder from `ireebench kernel extract`"),
        (replace(MANIFEST, format=2), "has format 2, and this ireebench reads up to 1"),
        (replace(MANIFEST, assembly="gone.s"), "gone.s is missing"),
    ],
)
def test_a_folder_that_cannot_be_used_says_why(bench, manifest, message):
    (FOLDER / "kernel.json").write_bytes(to_json(manifest))
    with pytest.raises(UsageError, match=message):
        open_workbench(FOLDER)
