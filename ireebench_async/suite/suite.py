"""Suite files and command lines, as a list of models, each with its matrix."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, structs

from ireebench_async.artifacts.formats.table import ENDINGS, format_at, is_model
from ireebench_async.artifacts.hub import HUB_MODEL, repository_of
from ireebench_async.artifacts.sources import is_remote
from ireebench_async.artifacts.targets import FAMILIES, OPTIMIZED, VARIANTS, within
from ireebench_async.artifacts.toolchain import compiler_flags
from ireebench_async.core.case import Model, Variant
from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.core.limits import MAX_CASES
from ireebench_async.core.matrix import Matrix
from ireebench_async.core.text import cpu_list, is_name, parse_cpu_list, plural
from ireebench_async.metrics.limits import overlay_limits, read_limits
from ireebench_async.metrics.table import metric_names
from ireebench_async.runtime.table import RUNTIMES
from ireebench_async.suite.generations import (
    check_language_model,
    each_generation,
    generation_count,
)
from ireebench_async.suite.locations import as_list, locate_model, with_absolute_paths
from ireebench_async.suite.only import check_patterns, could_match
from ireebench_async.suite.shapes import each_shape, shape_count
from ireebench_async.support.config import Table, check_keys, convert, parse_toml, table_at
from ireebench_async.support.files import read_text

SUITE_FORMAT = 1
BUILTIN = Path(__file__).with_name("builtin")
CORE_NAMES = ("big", "mid", "little", "all", "fastest")


class Entry(Struct, frozen=True):
    model: Model
    matrix: Matrix = Matrix()
    variants: tuple[Variant, ...] = ()  # its own, which replace the suite's of the same names


class Suite(Struct, frozen=True, kw_only=True):
    entries: tuple[Entry, ...]
    variants: tuple[Variant, ...] = VARIANTS
    iree_build: str | None = None
    only: tuple[str, ...] = ()  # patterns for the cases that are to run
    tools: dict[str, str] = {}  # folders by patterns of devices, for one side of a comparison

    def chosen_variants(self, entry: Entry) -> list[Variant]:
        by_name = {variant.name: variant for variant in (*self.variants, *entry.variants)}
        names = entry.matrix.variants
        return [variant for name, variant in by_name.items() if name in names or "all" in names]


_MATRIX_KEYS = Matrix.__struct_fields__
_MODEL_KEYS = tuple(key for key in Model.__struct_fields__ if key != "varied")
_VARIANT_KEYS = tuple(key for key in Variant.__struct_fields__ if key != "by_target")
_ADDED_TOGETHER = ("compile_flags", "run_flags", "metrics")  # where other keys replace one another
_FILE_KEYS = (
    "models",
    "custom_variants",
    "static",
    "export",
    "torch_python",
    "llm",
    "compile_flags",
    "run_flags",
    *_MATRIX_KEYS,
)
_COMMAND_LINE = "the command line"


def load_suite(
    sources: Sequence[str], overrides: Table | None = None, iree_build: str | None = None
) -> Suite:
    """`sources` are suite files, names of shipped suites, or models.

    A model's own keys win over those at the top of its file, and `overrides`, which come from the
    command line, win over both.
    """
    overrides = with_absolute_paths(overrides or {}, Path.cwd(), _COMMAND_LINE)
    only = tuple(overrides.pop("only", ()))
    names = _names_of(sources, overrides.pop("names", ()))
    variants = {variant.name: variant for variant in VARIANTS}
    entries: list[Entry] = []
    for source in sources or ["default"]:
        if suite_file := _suite_file(source):
            entries += _read_file(suite_file, overrides, variants)
            continue
        table = {"source": source}
        if name := next(names):
            table["name"] = name
        entries += _entries(table, Path.cwd(), _COMMAND_LINE, overrides, variants)
    _check_names_differ(entries)
    if only:
        check_patterns(only, (entry.model.name for entry in entries))
        entries = [each for each in entries if any(could_match(each.model.name, it) for it in only)]
    named = {name for entry in entries for name in entry.matrix.variants}
    if iree_build and named & {"all", OPTIMIZED.name} and variants[OPTIMIZED.name] is OPTIMIZED:
        variants[OPTIMIZED.name] = within(OPTIMIZED, compiler_flags(iree_build))
    suite = Suite(
        entries=tuple(entries), variants=tuple(variants.values()), iree_build=iree_build, only=only
    )
    _check_count(most_cases(suite))
    return suite


def _names_of(sources: Sequence[str], chosen: Sequence[str]) -> Iterator[str | None]:
    """For each model on the command line. None where its stem will do."""
    models = [source for source in sources if not _suite_file(source)]
    if chosen and len(chosen) != len(models):
        raise UsageError(
            f"--name is given {plural(len(chosen), 'time')}, for {plural(len(models), 'model')} on "
            "the command line. Give one for each, in their order. A suite names its own."
        )
    if chosen:
        return iter(chosen)
    shared_stems = _shared_stems(models)
    # The hub's files are nearly all called model.onnx.
    repositories = {repository_of(source) for source in models} - {None}
    file_names = Counter(Path(source).name for source in set(models))

    def name_of(source: str) -> str | None:
        if HUB_MODEL.fullmatch(source) or Path(source).is_dir():  # their names have no ending
            return None
        repository = repository_of(source)
        if repository and len(repositories) > 1 and file_names[Path(source).name] > 1:
            return repository.partition("/")[2]
        if Path(source).stem in shared_stems:
            return Path(source).name
        return None

    return map(name_of, models)


def _check_count(cases: int) -> None:
    if cases > MAX_CASES:
        raise UsageError(
            f"that is up to {cases:,} cases on each device, and the limit is {MAX_CASES:,}. "
            "Split the suite."
        )


def _rough_count(table: Table) -> int:
    """From lists that nobody has read yet, which is what takes the time."""
    lists = (table.get(key) for key in ("drivers", "variants", "cores", "threads"))
    lengths = (len(items) for items in lists if isinstance(items, list) and items)
    return math.prod(lengths) * shape_count(table) * generation_count(table)


def most_cases(suite: Suite) -> int:
    """How many cases a device may get, judged without looking at one."""
    count = 0
    for entry in suite.entries:
        matrix = entry.matrix
        with_iree = len(matrix.drivers) * len(suite.chosen_variants(entry))
        with_others = len(matrix.runtimes) - 1
        placements = max(len(matrix.cores), 1) * max(len(matrix.threads), 1)
        count += (with_iree + with_others) * placements
    return count


def _is_toml(source: str) -> bool:
    return source.lower().endswith(".toml")


def _suite_file(source: str) -> Path | None:
    """None for a model."""
    if _is_toml(source):
        return Path(source).expanduser()
    shipped = BUILTIN / f"{source}.toml"
    if source.isalpha() and shipped.exists():
        return shipped
    return None


def _shared_stems(sources: Sequence[str]) -> set[str]:
    """Such as `m`, for m.onnx and m.tflite. Those models keep their endings in their names."""
    file_names = {Path(source).name for source in sources if not _is_toml(source)}
    stems = Counter(Path(name).stem for name in file_names)
    return {stem for stem, count in stems.items() if count > 1}


def _check_names_differ(entries: list[Entry]) -> None:
    """The same model may come more than once, each time with another matrix."""
    by_name: dict[object, Model] = {}
    sources: dict[str, str] = {}
    for entry in entries:
        model = entry.model
        first = by_name.setdefault((model.name, model.shape, model.static), model)
        first_source = sources.setdefault(model.name, model.source)
        if first != model or first_source != model.source:
            raise UsageError(
                f"two models are named '{model.name}': {first_source} and {model.source}. "
                "Give each a --name, or a `name` in a suite."
            )


def _read_file(path: Path, overrides: Table, variants: dict[str, Variant]) -> list[Entry]:
    """Also adds the file's own variants to `variants`, where later sources can use them."""
    document = parse_toml(path, read_text(path), _FILE_KEYS, SUITE_FORMAT)
    if isinstance(document.get("devices"), dict):
        raise UsageError(
            f"{path}: this is a devices file, not a suite. Give it with --devices-file."
        )
    variants.update(_custom_variants(document.pop("custom_variants", {}), str(path)))
    models = _listed_models(document.pop("models", None), path)
    base = path.absolute().parent
    shared_count = _rough_count(document | overrides)
    tables = [model for model in models if isinstance(model, dict)]
    own_counts = (_rough_count(document | table | overrides) for table in tables)
    _check_count(shared_count * (len(models) - len(tables)) + sum(own_counts))
    entries = []
    for number, model in enumerate(models, 1):
        where = f"{path}: model {number}"
        if isinstance(model, str):  # short for a table with only a source
            model = {"source": model}
        table = _layered(document, table_at(model, where))
        entries += _entries(table, base, where, overrides, variants)
    return entries


def _custom_variants(tables: object, owner: str) -> dict[str, Variant]:
    variants = {}
    for name, table in table_at(tables, f"{owner}: custom_variants").items():
        where = f"{owner}: [custom_variants.{name}]"
        check_keys(table_at(table, where), _VARIANT_KEYS, where)
        variant = convert({**table, "name": name.lower()}, Variant, where)
        check_keys(dict.fromkeys(variant.targets), FAMILIES, f"{where}: targets")
        variants[variant.name] = variant
    return variants


def _listed_models(models: object, path: Path) -> list[object]:
    """From a list of tables or of sources, or from [models.NAME] tables."""
    if isinstance(models, dict):
        models = [
            {"name": name, **table_at(table, f"{path}: models.{name}")}
            for name, table in models.items()
        ]
    if not isinstance(models, list) or not models:
        raise UsageError(f'{path}: it has no models. Add [[models]] with source = "model.onnx".')
    return models


def _layered(below: Table, above: Table) -> Table:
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


def _entries(
    table: Table, base: Path, where: str, overrides: Table, variants: dict[str, Variant]
) -> list[Entry]:
    """Relative paths start at `base`, and each error starts with `where`."""
    check_keys(table, (*_MODEL_KEYS, *_MATRIX_KEYS, "custom_variants"), where)
    source = table.get("source")
    if not isinstance(source, str) or "\0" in source:
        raise UsageError(
            f'{where}: add source = "..." with a path, an https URL or hf://OWNER/REPOSITORY/FILE.'
        )
    table = _layered(with_absolute_paths(table, base, where), overrides)
    table = {**format_at(source.partition("#")[0]).table_defaults, **table}
    _check_count(_rough_count(table))
    shapes = (
        each for shaped in each_shape(table, where) for each in each_generation(shaped, where)
    )
    models = [_model(each, source, base, where) for each in shapes]
    own_variants = _custom_variants(table.get("custom_variants", {}), where)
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
            "transformers; a suite ends in .toml."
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
    own = {key: table[key] for key in _MATRIX_KEYS if key in table}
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
