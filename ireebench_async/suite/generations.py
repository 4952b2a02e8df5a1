"""A language model's `llm` table, whose lists make a model for each combination."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from msgspec import to_builtins

from ireebench_async.artifacts.formats.table import format_of
from ireebench_async.core.case import Model
from ireebench_async.core.errors import UsageError
from ireebench_async.core.generation import Generation
from ireebench_async.runtime.table import RUNTIMES
from ireebench_async.suite.locations import as_list
from ireebench_async.support.config import Table, check_keys, convert, table_at

_LISTS = ("weights", "prompt", "generate", "depth")
_NOT_FOR_TOKENS = ("inputs", "expected_outputs", "dims", "static", "export")


def _choices(llm: Table) -> dict[str, list[object]]:
    """Each may be a list, or text such as "128,512"."""
    choices: dict[str, list[object]] = {}
    for key in filter(llm.__contains__, _LISTS):
        words = (word for item in as_list(llm[key]) for word in str(item).split(","))
        choices[key] = list(dict.fromkeys(filter(None, (word.strip().lower() for word in words))))
    return choices


def generation_count(table: Table) -> int:
    llm = table.get("llm")
    if not isinstance(llm, dict):
        return 1
    return math.prod(map(len, _choices(llm).values()))


def each_generation(table: Table, where: str) -> Iterator[Table]:
    """The table once for each. Weights other than f32 are a model of their own name."""
    if "llm" not in table:
        yield table
        return
    where = f"{where}: llm"
    llm = table_at(table["llm"], where)
    check_keys(llm, Generation.__struct_fields__, where)
    choices = _choices(llm)
    for key, values in choices.items():
        if not values:
            raise UsageError(f"{where}: {key} is empty.")
    keeps_its_name = "name" in table and len(choices.get("weights", ())) < 2
    for chosen in product(*choices.values()):
        asked = convert(llm | dict(zip(choices, chosen, strict=True)), Generation, where)
        own = table | {"llm": to_builtins(asked)}
        if asked.weights != "f32" and not keeps_its_name:
            own["name_suffix"] = f"-{asked.weights}"
        yield own


def check_language_model(model: Model, runtimes: Sequence[str], where: str) -> None:
    asked = model.llm
    if not asked:
        return
    own_format = format_of(model)
    if not own_format.as_language_model:
        raise UsageError(
            f"{where}: {Path(model.source).name} cannot be asked for tokens. A language model is a "
            "transformers decoder, a .gguf, or a module with prefill_bsN and decode_bsN."
        )
    unused = [key for key in _NOT_FOR_TOKENS if getattr(model, key)]
    if "gguf" in own_format.converts_to:  # we export it
        unused += [key for key in ("function", "parameters") if getattr(model, key)]
        if asked.page_tokens:
            unused.append("page_tokens")
    elif asked.weights != "f32":
        unused.append("weights")
    if asked.gguf and not any("gguf" in (RUNTIMES[name].formats or ()) for name in runtimes):
        raise UsageError(f"{where}: `gguf` is for --runtime llama.cpp.")
    if unused:
        raise UsageError(f"{where}: `{unused[0]}` would change nothing for this language model.")
