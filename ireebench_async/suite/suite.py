"""Suite files and command lines, as a list of models, each with its matrix."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from ireebench_async.artifacts.formats.table import ENDINGS, is_model
from ireebench_async.artifacts.sources import HUB_SOURCE, is_remote
from ireebench_async.artifacts.targets import FAMILIES, VARIANTS
from ireebench_async.artifacts.workload import file_in, split_parameter
from ireebench_async.core.case import Model, Positive, Runtime, Variant
from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.core.limits import MAX_CASES, MAX_MODEL_BYTES
from ireebench_async.core.text import cpu_list, is_name, parse_cpu_list, size
from ireebench_async.support.config import Table, check_keys, convert, parse_toml, table_at
from ireebench_async.support.files import absolute, read_text

SUITE_FORMAT = 1
BUILTIN = Path(__file__).with_name("builtin")
CORE_NAMES = ("big", "mid", "little", "all", "fastest")
Driver = Literal["auto", "gpu", "local-task", "local-sync", "cuda", "hip", "metal", "vulkan"]


class Matrix(Struct, frozen=True, kw_only=True, omit_defaults=True):
    drivers: tuple[Driver, ...] = ("auto",)
    variants: tuple[str, ...] = ("default",)
    runtimes: tuple[Runtime, ...] = ("iree",)
    litert_delegates: tuple[Literal["xnnpack", "cpu", "gpu"], ...] = ("xnnpack",)
    cores: tuple[str, ...] = ()
    threads: tuple[Positive, ...] = ()
    devices: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()


class Entry(Struct, frozen=True):
    model: Model
    matrix: Matrix = Matrix()


class Suite(Struct, frozen=True, kw_only=True):
    entries: tuple[Entry, ...]
    variants: tuple[Variant, ...] = VARIANTS
    iree_build: str | None = None

    def chosen_variants(self, matrix: Matrix) -> list[Variant]:
        return [
            each
            for each in self.variants
            if "all" in matrix.variants or each.name in matrix.variants
        ]


_MATRIX_KEYS, _MODEL_KEYS = Matrix.__struct_fields__, Model.__struct_fields__
_ADDED_TOGETHER = ("compile_flags", "run_flags")


def load_suite(
    sources: Sequence[str], overrides: Table | None = None, iree_build: str | None = None
) -> Suite:
    """`sources` are suite files, names of shipped suites, or models. `overrides` come from the command line."""
    overrides = _with_absolute_paths(overrides or {}, Path.cwd(), "the command line")
    entries: list[Entry] = []
    variants = {variant.name: variant for variant in VARIANTS}
    files = {
        (Path(source).stem, Path(source).name)
        for source in sources
        if not source.lower().endswith(".toml")
    }
    stems = Counter(stem for stem, _ in files)
    for source in sources or ["default"]:
        shipped = BUILTIN / f"{source}.toml"
        if source.lower().endswith(".toml"):
            entries += _read_file(Path(source).expanduser(), overrides, variants)
        elif source.isalpha() and shipped.exists():
            entries += _read_file(shipped, overrides, variants)
        else:
            own: Table = {"source": source} | (
                {"name": Path(source).name} if stems[Path(source).stem] > 1 else {}
            )
            entries.append(_entry(own, Path.cwd(), "the command line", overrides, variants))
    seen: dict[str, Model] = {}
    for model in (entry.model for entry in entries):
        if (first := seen.setdefault(model.name, model)) != model:
            raise UsageError(
                f"two models are named '{model.name}': {first.source} and {model.source}. "
                "Rename a file, or give each a `name` in a suite."
            )
    suite = Suite(entries=tuple(entries), variants=tuple(variants.values()), iree_build=iree_build)
    if (count := most_cases(suite)) > MAX_CASES:
        raise UsageError(
            f"that is up to {count:,} cases on each device, and the limit is {MAX_CASES:,}. Split the suite."
        )
    return suite


def most_cases(suite: Suite) -> int:
    return sum(
        (len(m.drivers) * len(suite.chosen_variants(m)) + len(m.runtimes) - 1)
        * (len(m.cores) or 1)
        * (len(m.threads) or 1)
        for m in (entry.matrix for entry in suite.entries)
    )


def _read_file(path: Path, overrides: Table, variants: dict[str, Variant]) -> list[Entry]:
    document = parse_toml(
        path,
        read_text(path),
        ("models", "custom_variants", *_MATRIX_KEYS, *_ADDED_TOGETHER),
        SUITE_FORMAT,
    )
    if isinstance(document.get("devices"), dict):
        raise UsageError(
            f"{path}: this is a devices file, not a suite. Give it with --devices-file."
        )
    for name, table in table_at(
        document.pop("custom_variants", {}), f"{path}: custom_variants"
    ).items():
        where = f"{path}: [custom_variants.{name}]"
        variants[name.lower()] = variant = convert(
            {**table_at(table, where), "name": name.lower()}, Variant, where
        )
        check_keys(dict.fromkeys(variant.targets), FAMILIES, f"{where}: targets")
    models = document.pop("models", None)
    if isinstance(models, dict):  # [models.NAME] tables
        models = [
            {"name": name, **table_at(table, f"{path}: models.{name}")}
            for name, table in models.items()
        ]
    if not isinstance(models, list) or not models:
        raise UsageError(f'{path}: it has no models. Add [[models]] with source = "model.onnx".')
    entries = []
    for number, table in enumerate(models, 1):
        where = f"{path}: model {number}"
        own = {"source": table} if isinstance(table, str) else table_at(table, where)
        entries.append(
            _entry(_layered(document, own), path.absolute().parent, where, overrides, variants)
        )
    return entries


def _listed(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _layered(below: Table, above: Table) -> Table:
    merged = below | above
    for key in _ADDED_TOGETHER:
        if key in below and key in above:
            merged[key] = _listed(below[key]) + _listed(above[key])
    if isinstance(below.get("dims"), dict) and "dims" in above:
        merged["dims"] = below["dims"] | above["dims"]
    return merged


def _existing(location: str, base: Path, where: str) -> str:
    if is_remote(location):
        if location.startswith("hf://") and not HUB_SOURCE.fullmatch(location):
            raise UsageError(f"{where}: write '{location}' as hf://OWNER/REPOSITORY/FILE.")
        return location
    path = Path(absolute(location, base))
    if not path.is_file() and "\\" in location:  # written on Windows
        path = Path(absolute(location.replace("\\", "/"), base))
    if not path.is_file():
        beside = [each.name for each in path.parent.glob("*.*")] if path.parent.is_dir() else []
        hint = suggest(path.name, beside)
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise UsageError(
            f"{where}: {path} {problem}. {hint if hint.startswith('Did') else 'Check the path.'}"
        )
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise UsageError(f"{where}: {path} is larger than the limit of {size(MAX_MODEL_BYTES)}.")
    return str(path)


def _with_absolute_paths(table: Table, base: Path, where: str) -> Table:
    table = dict(table)
    for key, split in (
        ("inputs", file_in),
        ("expected_outputs", file_in),
        ("parameters", split_parameter),
    ):
        if key in table:
            pairs = [split(str(spec)) for spec in _listed(table[key])]
            table[key] = [
                head + (_existing(path, base, f"{where}: {key}") if path else "")
                for head, path in pairs
            ]
    return table


def _core_choice(text: str, where: str) -> str:
    if (word := text.strip().lower()) in CORE_NAMES:
        return word
    try:
        if cpus := parse_cpu_list(word):
            return cpu_list(cpus)
    except ValueError:
        pass
    raise UsageError(
        f"{where}: cores: '{text}' is neither a name nor a list such as 4-7. {suggest(word, CORE_NAMES)}"
    )


def _entry(
    table: Table, base: Path, where: str, overrides: Table, variants: dict[str, Variant]
) -> Entry:
    check_keys(table, (*_MODEL_KEYS, *_MATRIX_KEYS), where)
    if not isinstance(source := table.get("source"), str) or "\0" in source:
        raise UsageError(
            f'{where}: add source = "..." with a path, an https URL or hf://OWNER/REPOSITORY/FILE.'
        )
    table = _layered(_with_absolute_paths(table, base, where), overrides)
    if is_remote(source) and (checksum := re.search(r"#sha256=(.*)", source)):
        source, table["sha256"] = source[: checksum.start()], checksum[1]
    table["source"] = _existing(source.strip(), base, where)
    table.setdefault(
        "name", Path(source.partition("?")[0] if is_remote(source) else table["source"]).stem
    )
    model = convert({key: table[key] for key in _MODEL_KEYS if key in table}, Model, where)
    if not is_model(model.source):
        raise UsageError(
            f"{where}: {source} is not a model. A model ends in {', '.join(ENDINGS)}; a suite in .toml."
        )
    if model.sha256 and not re.fullmatch(r"[0-9a-fA-F]{64}", model.sha256):
        raise UsageError(
            f"{where}: sha256 must be 64 hexadecimal digits, as `sha256sum` prints them."
        )
    if not is_name(model.name):
        raise UsageError(
            f"{where}: the name {model.name!r} is empty or holds control characters. Set `name`."
        )
    matrix = convert({key: table[key] for key in _MATRIX_KEYS if key in table}, Matrix, where)
    names = tuple(name.strip().lower() for name in matrix.variants)
    for name in names:
        if name != "all" and name not in variants:
            raise UsageError(
                f"{where}: no variant is named '{name}'. {suggest(name, ['all', *variants])}"
            )
    for key in ("drivers", "variants", "runtimes"):
        if not getattr(matrix, key):
            raise UsageError(
                f"{where}: {key} is empty, so nothing would run. Remove the key or fill it."
            )
    cores = tuple(_core_choice(text, where) for text in matrix.cores)
    return Entry(model, structs.replace(matrix, variants=names, cores=cores))
