"""The Python that has torch: this one, or the user's own."""

import shlex
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model, digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.support.extras import TORCH
from ireebench_async.support.packages import package_version
from ireebench_async.support.process import run_program

IN_TORCH = Path(__file__).with_name("in_torch")
# Their versions can change an export or an answer.
_PACKAGES = ("torch", "transformers", "onnxscript", "iree-turbine", "timm")
_LIST_VERSIONS = """
import importlib.metadata, importlib.util, json, pathlib, sys
def version(name):
    try:
        package = importlib.metadata.distribution(name)
    except importlib.metadata.PackageNotFoundError:
        return ""
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    spec = origin.get("dir_info", {}).get("editable") and importlib.util.find_spec(name)
    if not spec:
        return package.version
    # A checkout that is being edited keeps its version.
    files = pathlib.Path(spec.origin).parent.rglob("*.py")
    return "%s+edited.%d" % (package.version, max(file.stat().st_mtime for file in files))
print(json.dumps({name: version(name) for name in sys.argv[1:]}))
"""


@dataclass(frozen=True)
class Environment:
    python: str
    versions: dict[str, str]  # of the packages that it has
    is_ours: bool

    @property
    def identity(self) -> object:
        return self.versions, digest_of_scripts()

    def lacking(self, packages: Iterable[str]) -> CaseError:
        names = list(packages)
        command = shlex.join([self.python, "-m", "pip", "install", *names])
        if self.is_ours and set(names) <= TORCH.packages.keys():
            command = TORCH.install_command
        message = f"{self.python} lacks {' and '.join(names)}. Run: {command}"
        return CaseError(Cause.IMPORT, message)

    def require(self, *packages: str) -> None:
        if missing := [name for name in packages if name not in self.versions]:
            raise self.lacking(missing)


def scripts() -> dict[str, Path]:
    """The files of `in_torch`, by their paths from the folder above."""
    return {f"{IN_TORCH.name}/{path.name}": path for path in sorted(IN_TORCH.glob("*.py"))}


@cache
def digest_of_scripts() -> str:
    return digest_of([path.read_bytes() for path in scripts().values()])


async def _versions_in(python: str) -> dict[str, str]:
    done = await run_program([python, "-c", _LIST_VERSIONS, *_PACKAGES], timeout=60, cwd=Path("/"))
    try:
        # Whatever its start-up prints comes first.
        return msgspec.json.decode(done.text.strip().rpartition("\n")[2], type=dict[str, str])
    except msgspec.DecodeError:
        message = f"--torch-python {python} is no working Python: it {done.problem}"
        raise CaseError(Cause.IMPORT, message) from None


async def environment_for(workshop: Workshop, model: Model) -> Environment:
    """It imports no torch."""

    async def find() -> Environment:
        if model.torch_python:
            versions = await _versions_in(model.torch_python)
        else:
            versions = {name: package_version(name) for name in _PACKAGES}
        installed = {name: version for name, version in versions.items() if version}
        return Environment(model.torch_python or sys.executable, installed, not model.torch_python)

    return await workshop.cache.once(("torch", model.torch_python), find)
