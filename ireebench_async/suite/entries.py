"""From one model's table to its entries: one for each size, with the matrix."""

import math
import re
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, structs

from ireebench_async.artifacts.formats.table import ENDINGS, format_at, is_model
from ireebench_async.artifacts.sources import is_remote
from ireebench_async.artifacts.targets import FAMILIES
from ireebench_async.core.case import Model, Variant
from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.core.limits import MAX_CASES
from ireebench_async.core.matrix import Matrix
from ireebench_async.core.text import cpu_list, is_name, parse_cpu_list
from ireebench_async.metrics.limits import overlay_limits, read_limits
from ireebench_async.metrics.table import metric_names
from ireebench_async.runtime.table import RUNTIMES
from ireebench_async.suite.generations import (
    check_language_model,
    each_generation,
    generation_count,
)
from ireebench_async.suite.locations import as_list, locate_model, with_absolute_paths
from ireebench_async.suite.shapes import each_shape, shape_count
from ireebench_async.support.config import Table, check_keys, convert, table_at

CORE_NAMES = ("big", "mid", "little", "all", "fastest")
MATRIX_KEYS = Matrix.__struct_fields__
_MODEL_KEYS = tuple(key for key in Model.__struct_fields__ if key not in ("varied", "test"))
_VARIANT_KEYS = tuple(key for key in Variant.__struct_fields__ if key != "by_target")
_ADDED_TOGETHER = ("compile_flags", "run_flags", "metrics")  # where other keys replace one another


class Entry(Struct, frozen=True):
    model: Model
    matrix: Matrix = Matrix()
    variants: tuple[Variant, ...] = ()  # its own, which replace the suite's of the same names

    def is_like(self, other: "Entry") -> bool:
        """Whether they differ in nothing but their models' names."""
        model = structs.replace(self.model, name=other.model.name)
        return structs.replace(self, model=model) == other


def check_count(cases: int) -> None:
    if cases > MAX_CASES:
        raise UsageError(
            f"that is up to {cases:,} cases on each device, and the limit is {MAX_CASES:,}. "
            "Split the suite."
        )


def rough_count(table: Table) -> int:
    """From lists that nobody has read yet, which is what takes the time."""
    lists = (table.get(key) for key in ("drivers", "variants", "cores", "threads"))
    lengths = (len(items) for items in lists if isinstance(items, list) and items)
    return math.prod(lengths) * shape_count(table) * generation_count(table)


def custom_variants(tables: object, owner: str) -> dict[str, Variant]:
    variants = {}
    for name, table in table_at(tables, f"{owner}: custom_variants").items():
        where = f"{owner}: [custom_variants.{name}]"
        check_keys(table_at(table, where), _VARIANT_KEYS, where)
        variant = convert({**table, "name": name.lower()}, Variant, where)
        check_keys(dict.fromkeys(variant.targets), FAMILIES, f"{where}: targets")
        variants[variant.name] = variant
    return variants


def layered(below: Table, above: Table) -> Table:
    merged = below | above
    for key in _ADDED_TOGETHER:
        if key in below and key in above:
            merged[key] = as_list(below[key]) + as_list(above[key])
    if isinstance(below.get("dims"), dict) and "dims" in above:
        merged["dims"] = below["dims"] | above["dims"]
    if isinstance(below.get("llm"), dict) and isinstance(above.get("llm"), dict):
        merged["llm"] = below["llm"] | above["llm"]
    if isinstance(below.get("limits"), dict) and isinstance(above.get("limits"), dict):
        merged["limits"] = overlay_limits(below["limits"], above["limits"])
    return merged


def entries_of(
    table: Table, base: Path, where: str, overrides: Table, variants: dict[str, Variant]
) -> list[Entry]:
    """Relative paths start at `base`, and each error starts with `where`."""
    check_keys(table, (*_MODEL_KEYS, *MATRIX_KEYS, "custom_variants"), where)
    source = table.get("source")
    if not isinstance(source, str) or not source.strip() or "\0" in source:
        raise UsageError(
            f'{where}: add source = "..." with a path, an https URL or hf://OWNER/REPOSITORY/FILE.'
        )
    table = layered(with_absolute_paths(table, base, where), overrides)
    table = {**format_at(source.partition("#")[0]).table_defaults, **table}
    check_count(rough_count(table))
    shapes = (
        each for shaped in each_shape(table, where) for each in each_generation(shaped, where)
    )
    models = [_model(each, source, base, where) for each in shapes]
    own_variants = custom_variants(table.get("custom_variants", {}), where)
    matrix = _matrix(table, variants | own_variants, where)
    for model in models:
        check_language_model(model, matrix.runtimes, where)
    return [Entry(model, matrix, tuple(own_variants.values())) for model in models]


def _model(table: Table, source: str, base: Path, where: str) -> Model:
    table = dict(table)
    checksum = re.search(r"#sha256=(?P<digits>.*)", source)
    if checksum and is_remote(source):
        table["sha256"] = checksum["digits"]
        source = source[: checksum.start()]
    table["source"] = locate_model(source.strip(), base, where)
    table.setdefault("name", format_at(table["source"]).default_name(table["source"]))
    if "name_suffix" in table:
        table["name"] = f"{table['name']}{table['name_suffix']}"
    model = convert(
        {key: table[key] for key in Model.__struct_fields__ if key in table}, Model, where
    )
    if not is_model(model.source):
        raise UsageError(
            f"{where}: {source} is not a model. "
            f"A model ends in {', '.join(ENDINGS)}, or is hf://OWNER/NAME or a folder from "
            "transformers; a suite ends in .toml, or is one of IREE's .json files."
        )
    if model.sha256 and not re.fullmatch(r"[0-9a-fA-F]{64}", model.sha256):
        raise UsageError(
            f"{where}: sha256 must be 64 hexadecimal digits, as `sha256sum` prints them."
        )
    if not is_name(model.name):
        raise UsageError(
            f"{where}: the name {model.name!r} is empty or holds control characters. Set `name`."
        )
    return model


def _matrix(table: Table, variants: dict[str, Variant], where: str) -> Matrix:
    own = {key: table[key] for key in MATRIX_KEYS if key in table}
    limits = table_at(own.pop("limits", {}), f"{where}: limits")
    matrix = _with_metrics(convert(own, Matrix, where), limits, where)
    names = tuple(name.strip().lower() for name in matrix.variants)
    choices = ["all", *variants]
    for name in names:
        if name not in choices:
            raise UsageError(f"{where}: no variant is named '{name}'. {suggest(name, choices)}")
    runtimes = tuple(_runtime_choice(text, where) for text in matrix.runtimes)
    for key in ("drivers", "variants", "runtimes"):
        if not getattr(matrix, key):
            raise UsageError(
                f"{where}: {key} is empty, so nothing would run. Remove the key or fill it."
            )
    cores = tuple(core_choice(text, where) for text in matrix.cores)
    return structs.replace(matrix, variants=names, runtimes=runtimes, cores=cores)


def _with_metrics(matrix: Matrix, limits: Table, where: str) -> Matrix:
    try:
        return structs.replace(
            matrix, metrics=metric_names(matrix.metrics), limits=read_limits(limits)
        )
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from None


def _runtime_choice(text: str, where: str) -> str:
    name = text.strip().lower()
    if name not in RUNTIMES:
        raise UsageError(f"{where}: runtimes: unknown value '{text}'. {suggest(name, RUNTIMES)}")
    return name


def core_choice(text: str, where: str) -> str:
    """In one spelling, since it becomes part of a case's key."""
    word = text.strip().lower()
    if word in CORE_NAMES:
        return word
    with suppress(ValueError):
        if cpus := parse_cpu_list(word):
            return cpu_list(cpus)
    raise UsageError(
        f"{where}: cores: '{text}' is neither a name nor a list such as 4-7. "
        f"{suggest(word, CORE_NAMES)}"
    )
