"""What was made from one content is never taken for what another would give."""

from pathlib import Path

import pytest

from ireebench_async.artifacts import compiler
from ireebench_async.artifacts.compiler import Module, build_module
from ireebench_async.artifacts.formats import steps
from ireebench_async.artifacts.formats.base import Source
from ireebench_async.artifacts.formats.pytorch.calling import Caller
from ireebench_async.artifacts.formats.table import open_source
from ireebench_async.artifacts.inputs.feed import Feed
from ireebench_async.artifacts.model_files import files_of, relocated
from ireebench_async.artifacts.modules import inspect_module
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model
from ireebench_async.core.errors import CaseError
from ireebench_async.core.generation import Generation
from ireebench_async.testbed.phone import write
from tests.helpers import elementwise

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture
def compiled(monkeypatch):
    """The files that a stand-in for the compiler has been given."""
    files = []

    async def compile_file(workshop, _, mlir, *arguments, **options):
        files.append(mlir)
        return Module("module")

    monkeypatch.setattr(compiler, "_compile", compile_file)
    return files


@pytest.mark.parametrize(
    ("flags", "compiles"),
    [
        (["--iree-codegen-tuning-spec-path=dumps/file"], 2),
        (["--iree-codegen-tuning-spec-path", "dumps/file"], 2),
        (["--iree-codegen-transform-dialect-library=dumps/file@entry"], 2),
        (["--iree-parameter-import=model=dumps/file"], 2),
        (["--iree-link-bitcode=other,dumps/file"], 2),
        (["--iree-preprocessing-pass-pipeline=builtin.module(pass{path=dumps/file})"], 2),
        (["--iree-hal-substitute-executable-objects-from=dumps"], 2),
        (["--iree-hal-executable-object-search-path=dumps"], 2),
        (["@dumps/file"], 2),
        (["--iree-scheduling-dump-statistics-file=dumps/file"], 1),
        (["--iree-hal-dump-executable-files-to=dumps"], 1),
    ],
)
async def test_a_module_follows_the_files_that_its_flags_read(compiled, flags, compiles):
    model = Model(name="m", source=str(elementwise("f")))
    for content in ("old", "newer", "old"):
        write(Path("dumps/file"), content)
        await build_module(Workshop(), model, flags)
    assert len(compiled) == compiles


async def test_a_model_that_is_edited_during_a_run_is_not_compiled_under_its_old_digest(compiled):
    model = Model(name="m", source=str(elementwise("f")))
    workshop = Workshop()
    await open_source(workshop, model)
    elementwise("f", "maximumf")
    with pytest.raises(CaseError, match=r"f\.mlir has changed"):
        await build_module(workshop, model, ())
    elementwise("f")
    assert await build_module(Workshop(), model, ()) == Module("module")
    assert len(compiled) == 2


@pytest.mark.parametrize("step", ["import", "reference"])
async def test_nothing_is_kept_of_weights_that_are_edited_during_a_run(step, monkeypatch):
    async def call(job, folder, *arguments, **options):
        (folder / steps.IMPORTED).touch()
        return []

    workshop = Workshop()
    monkeypatch.setattr(workshop, "call", call)
    weights = Path("weights")
    weights.write_text("old")
    source = Source(elementwise("f"), await workshop.cache.digest(weights), files={"w": weights})
    weights.write_text("newer")
    work = {
        "import": lambda: steps.convert(workshop, Model(name="m", source="m"), source, "key", "a"),
        "reference": lambda: steps.run_reference(workshop, source, Feed("f", None), "a", "numpy"),
    }
    with pytest.raises(CaseError, match="weights has changed"):
        await work[step]()
    assert not list(workshop.cache.root.glob("memos/*/*"))


async def test_a_language_model_is_exported_again_by_another_torch(compiled, monkeypatch):
    exports = []

    async def export(caller, job, folder, *arguments, **options):
        exports.append(caller.environment.versions["torch"])
        for name in ("model.mlirbc", "model.irpa"):
            write(folder / "exported" / name, exports[-1])
        return {"width": 1, "bytes_for_a_token": 1}

    monkeypatch.setattr(Caller, "call", export)
    write(Path("m/config.json"), '{"model_type": "llama"}')
    write(Path("m/model.safetensors"), "weights")
    python = Path("python").absolute()
    model = Model(name="m", source="m/config.json", llm=Generation(), torch_python=str(python))
    for version in ("1", "2", "2"):
        write(python, f"""#!/bin/sh\necho '{{"torch": "{version}", "transformers": "1"}}'""", 0o755)
        await build_module(Workshop(), model, ())
    assert exports == ["1", "2"]
    assert [mlir.read_text() for mlir in compiled] == ["1", "2"]


async def test_a_module_that_could_not_be_read_is_read_again():
    digest = await Workshop().cache.keep(elementwise("f"))
    tool = Path("build/iree-dump-module").absolute()
    write(tool, "#!/bin/sh\nexit 1\n", 0o755)
    assert not (await inspect_module(Workshop(), digest, str(tool.parent))).functions
    write(tool, "#!/bin/sh\necho 'Exported Functions:'; echo '  [  0] f() -> ()'\n", 0o755)
    assert list((await inspect_module(Workshop(), digest, str(tool.parent))).functions) == ["f"]


@pytest.mark.parametrize(
    ("value", "name"), [("{}", "a b.mlir"), ("{}@entry", "a.mlir"), ("scope={},other", "a.irpa")]
)
def test_a_file_inside_a_flags_value_travels_with_its_model(value, name, tmp_path):
    path = str(tmp_path / name)
    Path(path).touch()
    model = Model(name="m", source="m.mlir", compile_flags=("--flag=" + value.format(path),))
    assert files_of(model) == ["m.mlir", path]
    moved = relocated(model, lambda it: {path: "/there"}.get(it, it))
    assert moved.compile_flags == ("--flag=" + value.format("/there"),)
