import gzip
import zipfile
from pathlib import Path

import pytest

from ireebench_async.artifacts.cache import Cache
from ireebench_async.artifacts.compiler import Module
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model, Target, Variant
from ireebench_async.workflow.compile_matrix import Cell
from ireebench_async.workflow.sizes import Executable, Sizes, measure_sizes, with_growth

MODULE = Path("m.vmfb")


async def measured(web=None):
    workshop = Workshop(Cache(Path("cache").absolute()))
    module = Module(await workshop.cache.digest(MODULE, keep=True))
    model = Model(name="m", source="m.vmfb")
    cell = Cell(model, Target("wasm", "wasm", ()), Variant("default"), module=module)
    return await measure_sizes(workshop, cell, build=None, keep=None, web=web)


def sizes(module_bytes, gzip_bytes, target="wasm"):
    numbers = {"module_bytes": module_bytes, "gzip_bytes": gzip_bytes}
    return Sizes(model="m", target=target, status="ok", **numbers)


async def test_a_modules_parts_are_its_constants_and_its_executables(own_cache):
    with zipfile.ZipFile(MODULE, "w") as archive:
        for name, size in {"module.fb": 1, "a.bin": 20, "b.bin": 300, "code.so": 4000}.items():
            archive.writestr(name, bytes(size))
    report = await measured(web=Path("web"))
    assert report.module_bytes == MODULE.stat().st_size
    assert report.constant_bytes == 320
    assert report.executables == (Executable("code.so", 4000),)
    (compressed,) = Path("web").glob("*.gz")
    assert report.gzip_bytes == compressed.stat().st_size
    assert gzip.decompress(compressed.read_bytes()) == MODULE.read_bytes()


async def test_the_parts_of_a_module_without_its_zip_wrapper_are_unknown_and_not_zero(own_cache):
    MODULE.write_bytes(bytes(8) + b"IREE" + bytes(20))
    report = await measured()
    assert report.module_bytes == 32
    assert report.constant_bytes is None


async def test_another_kind_of_file_fails(own_cache):
    MODULE.write_text("IREE, but in the wrong place")
    report = await measured()
    assert (report.status, report.error) == ("failed", "it is not a whole IREE module")


@pytest.mark.parametrize(
    ("now", "growth"),
    [
        (sizes(150, 10), 0.5),
        (sizes(100, 20), 1.0),
        (sizes(50, 5), -0.5),
        (sizes(None, None), None),
        (sizes(150, 10, target="native"), None),
    ],
)
def test_growth_is_that_of_the_module_or_its_gzip_whichever_grew_more(now, growth):
    (compared,) = with_growth([now], earlier=[sizes(100, 10)])
    assert compared.growth == growth
