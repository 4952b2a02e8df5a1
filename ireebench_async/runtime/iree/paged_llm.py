"""Ready language models in IREE's own form: prefill_bsN and decode_bsN, over a paged cache.

They check nothing, so a wrong length or page crashes them, or is timed as if it were right.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import anyio.to_thread

from ireebench_async.artifacts.asserted_inputs import asserted_inputs
from ireebench_async.artifacts.fitting import describe_model
from ireebench_async.artifacts.formats.table import format_of, open_source
from ireebench_async.artifacts.signature import UNKNOWN, ModuleInfo, Slot
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.generation import Generation
from ireebench_async.core.text import listed

_USUAL_PAGE_TOKENS = 32
_PREFILL = re.compile(r"prefill_bs(?P<batch>[1-9]\d*)")
# The prompt's length, as its exporter declares it.
_LENGTH = re.compile(
    rb'torch\.symbolic_int "(?P<page>\d+)\*s\d+" \{min_val = \d+, max_val = (?P<most>\d+)'
)
_PARAMETER = re.compile(rb"parameter\.named<.*> : tensor<(?P<shape>(?:\d+x){2,})(?P<type>\w+)>")
_NOT_KNOWN = "unknown"


class Argument(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    values: Sequence[int] = ()  # zeros, without any

    @property
    def flag(self) -> str:
        spec = f"--input={'x'.join(map(str, self.shape))}x{self.dtype}"
        if not self.values:
            return spec
        return f"{spec}={','.join(map(str, self.values))}"

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * int(re.findall(r"\d+", self.dtype)[0]) // 8


@dataclass(frozen=True)
class Calls:
    """Each is a function with its arguments, of which the last is the cache."""

    prefill: tuple[str, list[Argument]]
    decode: tuple[str, list[Argument]]
    weights: str
    batch: int = 1
    notes: tuple[str, ...] = ()


class Declared(NamedTuple):
    page_tokens: int | None = None
    most_tokens: int | None = None
    weights: str = _NOT_KNOWN


def read_declarations(mlir: Path) -> Declared:
    sizes: dict[str, int] = {}
    length = None
    with mlir.open("rb") as file:
        for line in file:
            if parameter := _PARAMETER.search(line):
                kind = parameter["type"].decode()
                count = math.prod(map(int, parameter["shape"].split(b"x")[:-1]))
                sizes[kind] = sizes.get(kind, 0) + count
            length = length or _LENGTH.search(line)
    weights = max(sizes, key=sizes.__getitem__, default=_NOT_KNOWN)
    if not length:
        return Declared(weights=weights)
    return Declared(int(length["page"]), int(length["most"]), weights)


def _refusal(problem: str) -> CaseError:
    return CaseError(Cause.INPUT, problem)


def _batch_of(module: ModuleInfo, chosen: str | None) -> int:
    """The smallest that has both functions, unless --function names another."""
    prefills = filter(None, map(_PREFILL.fullmatch, module.functions))
    batches = [
        int(each["batch"]) for each in prefills if f"decode_bs{each['batch']}" in module.functions
    ]
    fitting = [
        each for each in batches if chosen in (None, f"prefill_bs{each}", f"decode_bs{each}")
    ]
    if not fitting:
        names = listed([name for name in module.functions if "$" not in name]) or "none"
        raise _refusal(f"it has no {chosen or 'prefill_bsN'} with its decode_bsN. It has {names}")
    return min(fitting)


def _check_form(name: str, slots: Sequence[Slot], ranks: list[int]) -> None:
    fits = len(slots) == len(ranks) and all(
        slot == UNKNOWN or len(slot.shape or ()) == rank
        for slot, rank in zip(slots, ranks, strict=True)
    )
    if not fits or not slots[-1].shape or not isinstance(slots[-1].shape[1], int):
        takes = ", ".join(slot.type for slot in slots)
        raise _refusal(
            f"{name} takes {takes}, which is not the form that is known: tokens, lengths, "
            "for decode positions, pages and one cache. Use `ireebench run` with --input"
        )


def _fitted(slots: Sequence[Slot], wanted: Sequence[Argument]) -> list[Argument]:
    """With the function's own types. A size that it fixes has to be the one that is needed."""
    arguments = []
    for slot, argument in zip(slots, wanted, strict=True):
        sizes = zip(slot.shape or (), argument.shape, strict=False)
        if any(isinstance(own, int) and own != size for own, size in sizes):
            needed = "x".join(map(str, argument.shape))
            raise _refusal(
                f"it takes its {argument.name} as {slot.type}, and these lengths need {needed}"
            )
        arguments.append(argument if slot == UNKNOWN else argument._replace(dtype=slot.dtype))
    return arguments


def _page_tokens(asked: Generation, declared: Declared) -> int:
    if asked.page_tokens and declared.page_tokens not in (None, asked.page_tokens):
        raise _refusal(f"its pages hold {declared.page_tokens} tokens. Leave out --page-tokens")
    if (
        declared.most_tokens
        and max(asked.prompt, asked.depth + asked.generate) > declared.most_tokens
    ):
        raise _refusal(
            f"it was exported for up to {declared.most_tokens} tokens, and {asked.shape} needs "
            "more. Lower --prompt, --generate or --depth"
        )
    return asked.page_tokens or declared.page_tokens or _USUAL_PAGE_TOKENS


def calls_in(
    batch: int,
    prefill: Sequence[Slot],
    decode: Sequence[Slot],
    asked: Generation,
    declared: Declared,
) -> Calls:
    names = _names(batch)
    _check_form(names[0], prefill, [2, 1, 2, 2])
    _check_form(names[1], decode, [2, 1, 1, 2, 2])
    page = _page_tokens(asked, declared)
    prompt_pages = math.ceil(asked.prompt / page)
    decode_pages = math.ceil((asked.depth + asked.generate) / page)
    position = asked.depth + asked.generate // 2
    # No more of it than is needed, since a decode step's time grows with it. Page 0 is for padding.
    rows = 1 + batch * max(prompt_pages, decode_pages)
    cache = Argument("cache", decode[-1].dtype, (rows, int((decode[-1].shape or ())[1])))

    def for_each_sequence(name: str, value: int) -> Argument:
        return Argument(name, "i64", (batch,), [value] * batch)

    def pages(count: int) -> Argument:
        return Argument("pages", "i64", (batch, count), range(1, 1 + batch * count))

    notes = []
    if not asked.page_tokens and not declared.page_tokens:
        notes.append(f"Its pages are taken to hold {page} tokens. If not, give --page-tokens")
    if asked.prompt % page:
        notes.append(
            f"Its prompt is padded to {prompt_pages * page} tokens, of which {asked.prompt} count"
        )
    if asked.depth:
        notes.append("Its prefill cannot start at a depth, so only the decode step has one")
    if batch > 1:
        notes.append(f"Its rates are of all {batch} sequences together")
    prompt = [
        Argument("tokens", "i64", (batch, prompt_pages * page)),
        for_each_sequence("lengths", asked.prompt),
    ]
    step = [
        Argument("tokens", "i64", (batch, 1)),
        for_each_sequence("lengths", position + 1),
        for_each_sequence("positions", position),
    ]
    return Calls(
        (names[0], _fitted(prefill, [*prompt, pages(prompt_pages), cache])),
        (names[1], _fitted(decode, [*step, pages(decode_pages), cache])),
        declared.weights,
        batch,
        tuple(notes),
    )


def _names(batch: int) -> tuple[str, str]:
    return f"prefill_bs{batch}", f"decode_bs{batch}"


async def calls_for(
    workshop: Workshop, model: Model, module: ModuleInfo, digest: str, build: str | None
) -> Calls:
    """`digest` is the compiled module's."""
    assert model.llm
    batch = _batch_of(module, model.function)
    described = (await describe_model(workshop, model, build)).functions

    async def inputs_of(name: str) -> Sequence[Slot]:
        slots = described.get(name, module.functions[name]).inputs
        if UNKNOWN not in slots:
            return slots
        asserted = await asserted_inputs(workshop, digest, name, build)
        return [asserted.get(position, slot) for position, slot in enumerate(slots)]

    declared = Declared()
    if not format_of(model).is_compiled:
        source = await open_source(workshop, model)
        declared = await anyio.to_thread.run_sync(read_declarations, source.path)
    prefill, decode = [await inputs_of(name) for name in _names(batch)]
    return calls_in(batch, prefill, decode, model.llm, declared)
