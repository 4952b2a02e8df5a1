"""Every reader, and the tests that they find in a file or a folder."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from ireebench_async.artifacts.formats.table import FORMATS, is_model
from ireebench_async.artifacts.sources import is_remote
from ireebench_async.core.case import CPU_DRIVERS
from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.core.limits import MAX_SUITE_FILES
from ireebench_async.suite.iree.base import Choices, File, Reader, Stated
from ireebench_async.suite.iree.markers import names_in, selects
from ireebench_async.support.tables import load_table

# The first that claims a file reads it.
_MODULES = ("onnx_models", "ops", "sharktank_models", "torch_models")
_ENDINGS = (".json", ".json5")
_KINDS = {"time": "benchmark", "check": "quality", "compile": "compstat"}
Warn = Callable[[str], None]


def _readers() -> list[Reader]:
    return list(load_table(__package__, "READER", _MODULES).values())


def _files_in(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        visible = (name for name in sorted(names) if not name.startswith("."))
        yield from (Path(parent, name) for name in visible if name.lower().endswith(_ENDINGS))


def is_iree_suite(source: str) -> bool:
    if is_remote(source) or is_model(source):
        return False
    path = Path(source).expanduser()
    if not os.path.isdir(path):
        return source.lower().endswith(_ENDINGS)
    main_files = filter(None, (known.stands_for_its_folder for known in FORMATS.values()))
    return not any((path / name).is_file() for name in main_files) and any(_files_in(path))


def _paths(source: Path) -> list[Path]:
    if not source.is_dir():
        return [source]
    paths = list(islice(_files_in(source), MAX_SUITE_FILES + 1))
    if len(paths) > MAX_SUITE_FILES:
        raise UsageError(
            f"{source} has over {MAX_SUITE_FILES:,} JSON files. Is it the right folder?"
        )
    return paths


def read_tests(source: str, choices: Choices, warn: Warn) -> list[Stated]:
    readers = _readers()
    claimed = []
    strangers = []
    for path in _paths(Path(os.path.abspath(os.path.expanduser(source)))):
        file = File(path, choices, warn)
        if reader := next((each for each in readers if each.claims(file)), None):
            claimed.append((reader, file))
        else:
            strangers.append(file)
    if not claimed:
        raise UsageError(
            f"{source} holds no test of IREE's torch_models, sharktank_models, torch_ops, onnx_ops "
            "or onnx_models. A suite of ours ends in .toml, and an old config is for `legacy`."
        )
    for file in strangers:
        file.warn("it is passed over: it has no `type`, nor the keys of IREE's other formats")
    whole = [(reader, file) for reader, file in claimed if not reader.is_a_part(file)]
    return [stated for reader, file in whole or claimed for stated in reader.tests(file)]


def _markers_of(stated: Stated) -> Sequence[str]:
    if stated.markers:
        return stated.markers
    markers = [_KINDS[stated.test.goal], stated.driver]
    if stated.driver in CPU_DRIVERS:
        markers.append("cpu")
    return markers


def marked(tests: Sequence[Stated], expression: str, warn: Warn) -> list[Stated]:
    known = {marker for stated in tests for marker in _markers_of(stated)}
    chosen = [stated for stated in tests if selects(expression, _markers_of(stated))]
    unknown = [name for name in names_in(expression) if name not in known]
    hints = [f"No test has the marker '{name}'. {suggest(name, known)}" for name in unknown]
    if tests and not chosen:
        raise UsageError(f"--markers '{expression}' selects no test. {' '.join(hints)}".strip())
    for hint in hints:
        warn(hint.rstrip(". "))
    return chosen
