"""Finding the files that a suite names, so that a wrong path is refused before anything runs."""

import os
import re
import shutil
from pathlib import Path

from msgspec.structs import replace

from ireebench_async.artifacts.formats.table import ENDINGS, FORMATS, is_model
from ireebench_async.artifacts.hub import HUB_MODEL, HUB_SOURCE
from ireebench_async.artifacts.inputs.specs import file_in, split_parameter
from ireebench_async.artifacts.sources import is_remote
from ireebench_async.core.case import Part
from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.core.limits import MAX_MODEL_BYTES
from ireebench_async.core.text import listed, size
from ireebench_async.support.config import Table, convert, table_at
from ireebench_async.support.files import absolute

# The keys whose values may end in a file, each with what splits that file off.
_KEYS_WITH_FILES = {"inputs": file_in, "expected_outputs": file_in, "parameters": split_parameter}
_HUB_PAGE = re.compile(r"https://(?:huggingface|hf)\.co/(?P<repo>[^/]+/[^/]+)(?:/tree/main)?/?")


def as_list(value: object) -> list[object]:
    """A suite may give one item where a list is meant."""
    if isinstance(value, list | tuple):
        return list(value)
    return [value]


def locate(location: str, base: Path, where: str) -> str:
    """A URL as it is, or the absolute path of a file that exists. `where` starts each error."""
    if is_remote(location):
        if location.startswith("hf://") and not HUB_SOURCE.fullmatch(location):
            raise UsageError(f"{where}: write '{location}' as hf://OWNER/REPOSITORY/FILE.")
        return location
    path = Path(absolute(location, base))
    if not path.is_file() and "\\" in location:  # written on Windows
        path = Path(absolute(location.replace("\\", "/"), base))
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise UsageError(f"{where}: {path} {problem}. {_hint(path)}")
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise UsageError(f"{where}: {path} is larger than the limit of {size(MAX_MODEL_BYTES)}.")
    return str(path)


def locate_model(location: str, base: Path, where: str) -> str:
    """As `locate`. It may also be a repository, or a folder, which its main file stands for."""
    if _names_a_repository(location):
        return location.removesuffix("/")
    if location.startswith("hf://") and not HUB_SOURCE.fullmatch(location):
        raise UsageError(
            f"{where}: write '{location}' as hf://OWNER/REPOSITORY/FILE, "
            "or as hf://OWNER/NAME for a transformers model."
        )
    if page := _HUB_PAGE.fullmatch(location):
        raise UsageError(f"{where}: {location} is a web page. Write hf://{page['repo']}.")
    folder = Path(absolute(location, base))
    if _names_a_repository(f"hf://{location}") and not folder.parent.exists():
        advice = f"For a model on Hugging Face, write hf://{location}"
        raise UsageError(f"{where}: {folder} does not exist. {advice}.")
    if is_remote(location) or not folder.is_dir():
        return locate(location, base, where)
    names = [known.stands_for_its_folder for known in FORMATS.values()]
    for name in filter(None, names):
        if (folder / name).is_file():
            return str(folder / name)
    wanted = listed(list(filter(None, names)), "or")
    raise UsageError(f"{where}: {folder} is a folder, and has no {wanted}. Name a model in it.")


def _names_a_repository(location: str) -> bool:
    return bool(HUB_MODEL.fullmatch(location)) and not location.lower().endswith(ENDINGS)


def _hint(missing: Path) -> str:
    if missing.parent.is_dir():
        neighbours = [path.name for path in missing.parent.glob("*.*")]
        suggestion = suggest(missing.name, neighbours)
        if suggestion.startswith("Did you mean"):  # and not a list of the whole folder
            return suggestion
    return "Check the path."


def _part(written: object, base: Path, where: str) -> Part:
    if isinstance(written, str):  # short for a table with only a source
        written = {"source": written}
    part = convert(table_at(written, where), Part, where)
    if not is_model(part.source):
        raise UsageError(f"{where}: {part.source} is not a model.")
    return replace(part, source=locate(part.source, base, where))


def with_absolute_paths(table: Table, base: Path, where: str) -> Table:
    """A copy, in which the files of inputs, expected outputs and parameters are located."""
    located = dict(table)
    if "torch_python" in table:
        located["torch_python"] = locate_python(table["torch_python"], base, where)
    if "modules" in table:
        located["modules"] = [
            _part(each, base, f"{where}: modules") for each in as_list(table["modules"])
        ]
    llm = table.get("llm")
    if isinstance(llm, dict) and "gguf" in llm:
        located["llm"] = llm | {"gguf": locate(str(llm["gguf"]), base, f"{where}: gguf")}
    for key, split in _KEYS_WITH_FILES.items():
        if key not in table:
            continue
        located[key] = []
        specs = table[key]
        if key == "inputs" and isinstance(specs, dict):
            specs = [f"{name}={spec}" for name, spec in specs.items()]
        for spec in as_list(specs):
            if (
                key == "inputs"
                and str(spec).lower().endswith((".npy", ".npz"))
                and "@" not in str(spec)
            ):
                name, equals, file_name = str(spec).rpartition("=")  # the @ is easily forgotten
                spec = f"{name}{equals}@{file_name}"
            head, file = split(str(spec))
            if file:
                file = locate(file, base, f"{where}: {key}")
            located[key].append(head + file)
    return located


def locate_python(location: object, base: Path, where: str) -> str:
    """A program, or an environment's folder. Links stay: an environment's Python is one."""
    path = Path(absolute(str(location), base))
    if path.is_dir():
        path /= "bin/python"
    on_path = None if "/" in str(location) else shutil.which(str(location))
    found = shutil.which(path) or on_path
    if not found:
        raise UsageError(f"{where}: torch_python: {path} is no program.")
    return os.path.abspath(found)
