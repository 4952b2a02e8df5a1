"""Suite files and command lines, as a list of models, each with its matrix."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.artifacts.hub import HUB_MODEL, repository_of
from ireebench_async.artifacts.targets import OPTIMIZED, VARIANTS, within
from ireebench_async.artifacts.toolchain import compiler_flags
from ireebench_async.core.case import Model, Variant
from ireebench_async.core.errors import UsageError
from ireebench_async.core.text import plural
from ireebench_async.suite.entries import (
    MATRIX_KEYS,
    Entry,
    check_count,
    custom_variants,
    entries_of,
    layered,
    rough_count,
)
from ireebench_async.suite.iree.base import Choices, Stated
from ireebench_async.suite.iree.entries import entries_of_tests
from ireebench_async.suite.iree.table import is_iree_suite, marked, read_tests
from ireebench_async.suite.locations import with_absolute_paths
from ireebench_async.suite.mirrors import mirrored
from ireebench_async.suite.only import check_patterns, could_match
from ireebench_async.support.config import Table, parse_toml, table_at
from ireebench_async.support.files import read_text

SUITE_FORMAT = 1
BUILTIN = Path(__file__).with_name("builtin")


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


class _Contribution(NamedTuple):
    """What one source adds to a suite."""

    entries: list[Entry]
    variants: tuple[Variant, ...] = ()  # as its file means them

    def among(self, variants: dict[str, Variant]) -> list[Entry]:
        """Its entries, which keep each variant whose name another file gives to other flags."""
        kept = tuple(variant for variant in self.variants if variants[variant.name] != variant)
        if not kept:
            return self.entries
        return [replace(entry, variants=(*kept, *entry.variants)) for entry in self.entries]


_FILE_KEYS = (
    "models",
    "custom_variants",
    "static",
    "export",
    "torch_python",
    "llm",
    "compile_flags",
    "run_flags",
    *MATRIX_KEYS,
)
_COMMAND_LINE = "the command line"


def load_suite(
    sources: Sequence[str],
    overrides: Table | None = None,
    iree_build: str | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> Suite:
    """`sources` are suite files, names of shipped suites, IREE's files or folders, or models.

    A model's own keys win over those at the top of its file, and `overrides`, which come from the
    command line, win over both.
    """
    overrides = with_absolute_paths(overrides or {}, Path.cwd(), _COMMAND_LINE)
    only = tuple(overrides.pop("only", ()))
    names = _names_of(sources, overrides.pop("names", ()))
    mirrors = overrides.pop("mirrors", ())
    is_judged = not overrides.pop("no_golden", False)
    chosen = {key: overrides.pop(key) for key in Choices.__struct_fields__ if key in overrides}
    variants = {variant.name: variant for variant in VARIANTS}
    read: list[_Contribution] = []
    for source in sources or ["default"]:
        if is_iree_suite(source):
            continue
        if suite_file := _suite_file(source):
            read.append(_read_file(suite_file, overrides, variants))
            continue
        table = {"source": source}
        if name := next(names):
            table["name"] = name
        read.append(
            _Contribution(entries_of(table, Path.cwd(), _COMMAND_LINE, overrides, variants))
        )
    entries = [entry for each in read for entry in each.among(variants)]
    entries += entries_of_tests(_tests_in(sources, chosen, warn), overrides, variants)
    if not entries:
        raise UsageError("no test is left to run. Check --backend, and the files' own skips.")
    if not is_judged:
        entries = list(map(_unjudged, entries))
    _check_names_differ(entries)
    if only:
        check_patterns(only, (entry.model.name for entry in entries))
        entries = [each for each in entries if any(could_match(each.model.name, it) for it in only)]
    if mirrors:
        entries = mirrored(entries, mirrors, warn)
    suite = Suite(
        entries=tuple(entries), variants=tuple(variants.values()), iree_build=iree_build, only=only
    )
    check_count(most_cases(suite))
    return _within_its_compiler(suite)


def _within_its_compiler(suite: Suite) -> Suite:
    """The shipped `optimized` leaves out the flags that the user's compiler lacks."""
    chosen = (variant for entry in suite.entries for variant in suite.chosen_variants(entry))
    if not suite.iree_build or OPTIMIZED not in chosen:
        return suite
    narrowed = {OPTIMIZED: within(OPTIMIZED, compiler_flags(suite.iree_build))}

    def fitted(variants: Sequence[Variant]) -> tuple[Variant, ...]:
        return tuple(narrowed.get(variant, variant) for variant in variants)

    entries = tuple(replace(entry, variants=fitted(entry.variants)) for entry in suite.entries)
    return replace(suite, entries=entries, variants=fitted(suite.variants))


def _tests_in(sources: Sequence[str], chosen: Table, warn: Callable[[str], None]) -> list[Stated]:
    """Of IREE's own suites. `chosen` are the options of their plugins."""
    own = list(filter(is_iree_suite, sources))
    if chosen and not own:
        flag = next(iter(chosen)).replace("_", "-")
        raise UsageError(f"--{flag} would change nothing here: it is for IREE's own suites.")
    choices = Choices(**chosen)
    tests = [stated for source in own for stated in read_tests(source, choices, warn)]
    if choices.markers is None:
        return tests
    return marked(tests, choices.markers, warn)


def _unjudged(entry: Entry) -> Entry:
    return replace(entry, model=entry.model.unjudged, matrix=replace(entry.matrix, limits={}))


def _names_of(sources: Sequence[str], chosen: Sequence[str]) -> Iterator[str | None]:
    """For each model on the command line. None where its stem will do."""
    models = [source for source in sources if not _suite_file(source) and not is_iree_suite(source)]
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


def compacted(suite: Suite) -> Suite:
    """The same suite in less memory: neighbours share what they have in common."""
    entries: list[Entry] = []
    for entry in suite.entries:
        if entries and entry.is_like(entries[-1]):
            entry = replace(entries[-1], model=replace(entries[-1].model, name=entry.model.name))
        elif entries and entry.matrix == entries[-1].matrix:
            entry = replace(entry, matrix=entries[-1].matrix)
        entries.append(entry)
    return replace(suite, entries=tuple(entries))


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


def _read_file(path: Path, overrides: Table, variants: dict[str, Variant]) -> _Contribution:
    """Also adds the file's own variants to `variants`, where later sources can use them."""
    document = parse_toml(path, read_text(path), _FILE_KEYS, SUITE_FORMAT)
    if isinstance(document.get("devices"), dict):
        raise UsageError(
            f"{path}: this is a devices file, not a suite. Give it with --devices-file."
        )
    own = custom_variants(document.pop("custom_variants", {}), str(path))
    variants.update(own)
    models = _listed_models(document.pop("models", None), path)
    base = path.absolute().parent
    shared_count = rough_count(document | overrides)
    tables = [model for model in models if isinstance(model, dict)]
    own_counts = (rough_count(document | table | overrides) for table in tables)
    check_count(shared_count * (len(models) - len(tables)) + sum(own_counts))
    entries = []
    for number, model in enumerate(models, 1):
        where = f"{path}: model {number}"
        if isinstance(model, str):  # short for a table with only a source
            model = {"source": model}
        table = layered(document, table_at(model, where))
        entries += entries_of(table, base, where, overrides, variants)
    shipped = (variant for variant in VARIANTS if variant.name not in own)
    return _Contribution(entries, (*shipped, *own.values()))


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
