"""What IREE's tools are given for a language model: one that we export, or a ready one."""

import struct
from collections.abc import Sequence

from msgspec.structs import replace

from ireebench_async.artifacts.compiler import build_module
from ireebench_async.artifacts.formats.decoder import (
    CACHE_TYPE,
    DECODER,
    Call,
    Layout,
    is_decoder,
)
from ireebench_async.artifacts.formats.table import format_of
from ireebench_async.artifacts.inputs.feed import Feed, Input, Solution
from ireebench_async.artifacts.parameters import parameter_files
from ireebench_async.artifacts.signature import Slot
from ireebench_async.artifacts.tools import Tool
from ireebench_async.artifacts.workload import Workload
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Bundle, Case, Model, digest_of
from ireebench_async.core.generation import Generated, Generation, Prefill
from ireebench_async.runtime.base import Order
from ireebench_async.runtime.check import TURNED_OFF, Check
from ireebench_async.runtime.iree import llm_harness, paged_llm
from ireebench_async.runtime.iree.calling import Caller, Calling, Compiled
from ireebench_async.runtime.iree.paged_llm import Argument, Calls
from ireebench_async.runtime.tokens import logits_check
from ireebench_async.support.files import write_atomically

_CHECKED_STEPS = 4
_VIEW = "!hal.buffer_view"


async def _own_calls(
    workshop: Workshop, model: Model, asked: Generation
) -> tuple[Calls, Bundle, int]:
    exported = await DECODER.exported(workshop, model)
    cache = Argument("cache", CACHE_TYPE, (Layout(asked).rows, exported.width))

    def arguments(tokens: int, start: int) -> list[Argument]:
        return [
            Argument("tokens", "i64", (1, tokens)),
            Argument("start", "i64", (1,), [start]),
            cache,
        ]

    calls = Calls(
        prefill=("prefill", arguments(asked.prompt, asked.depth)),
        decode=("decode", arguments(1, asked.depth + asked.generate // 2)),
        weights=asked.weights,
    )
    return calls, Bundle({"parameters.irpa": exported.parameters}), exported.bytes_for_a_token


async def _calling(workshop: Workshop, case: Case, compiled: Compiled) -> Calling:
    """Its workload is a decode step's."""
    model = case.model
    asked = model.llm
    assert asked
    if is_decoder(format_of(model)):
        calls, bundle, weight_bytes = await _own_calls(workshop, model, asked)
        parameters = [f"--parameters=model={bundle.path('parameters.irpa')}"]
        bundles = {"parameters0": bundle}
    else:
        calls = await paged_llm.calls_for(
            workshop, model, compiled.info, compiled.module.digest, case.iree_build
        )
        parameters, bundles = await parameter_files(workshop, model)
        digests = (digest for bundle in bundles.values() for digest in bundle.files.values())
        weight_bytes = sum(workshop.cache.blob(digest).stat().st_size for digest in digests)

    def flags(function: str, arguments: Sequence[Argument]) -> tuple[str, ...]:
        return (f"--function={function}", *(each.flag for each in arguments), *parameters)

    function, arguments = calls.decode
    inputs = (Input(Slot(it.dtype, it.shape, it.name), at) for at, it in enumerate(arguments))
    feed = Feed(function, None, Solution(tuple(inputs), items=calls.batch, notes=calls.notes))
    cache = arguments[-1]
    return Calling(
        Workload(function, None, feed, flags(*calls.decode), bundles),
        _check,
        llm_harness.NAME,
        Prefill(flags(*calls.prefill), asked.prompt, calls.batch),
        Generated.of(asked, calls.weights, cache.dtype, weight_bytes),
        cache.bytes,
    )


def checked_calls(asked: Generation) -> list[tuple[str, Call]]:
    """The decode steps get new tokens, so rows that they fail to write hold wrong ones."""
    calls = [("prefill", Call(0, asked.prompt))]
    if asked.depth:
        calls.append(("prefill", Call(min(asked.depth, asked.prompt), asked.prompt)))
    first = min(sum(calls[-1][1]), Layout(asked).decode_reach - _CHECKED_STEPS)
    return calls + [("decode", Call(first + step, 1)) for step in range(_CHECKED_STEPS)]


def _caller_text(functions: Sequence[str]) -> str:
    """A second module, which calls the very functions that are timed, in turn, on one cache."""
    kind = f"({_VIEW}, {_VIEW}, {_VIEW}) -> {_VIEW}"
    numbers = range(len(functions))
    arguments = [f"%{name}{at}: {_VIEW}" for at in numbers for name in ("tokens", "start")]
    results = ", ".join([_VIEW] * len(functions))
    lines = [
        "module @checking {",
        *(f"func.func private @module.{name}{kind}" for name in sorted(set(functions))),
        f"func.func @check({', '.join(arguments)}, %cache: {_VIEW}) -> ({results}) {{",
        *(
            f"%logits{at} = func.call @module.{name}(%tokens{at}, %start{at}, %cache) : {kind}"
            for at, name in enumerate(functions)
        ),
        f"return {', '.join(f'%logits{at}' for at in numbers)} : {results}",
        "}}",
    ]
    return "\n".join(lines)


async def _as_blob(workshop: Workshop, content: bytes) -> str:
    with workshop.cache.scratch() as folder:
        write_atomically(folder / "file", content)
        return await workshop.cache.take(folder / "file")


async def _check(order: Order, tool: Tool, args: Sequence[str]) -> Check | str:
    workshop = order.workshop
    model = order.case.model
    asked = model.llm
    assert asked
    if not is_decoder(format_of(model)):
        return "a ready language model has no PyTorch model to be held against"
    if not model.verify:
        return TURNED_OFF
    functions, calls = zip(*checked_calls(asked), strict=True)
    answers = await DECODER.answers(workshop, model, list(calls))
    text = workshop.cache.root / "programs" / f"{digest_of(_caller_text(functions))}.mlir"
    if not text.exists():
        write_atomically(text, _caller_text(functions))
    caller = await build_module(
        workshop, Model(name="its check", source=str(text)), (), build=order.case.iree_build
    )
    files = {"check.vmfb": caller.digest}
    for at, tokens in enumerate(answers.tokens):
        files[f"{at}.bin"] = await _as_blob(workshop, struct.pack(f"<{len(tokens)}q", *tokens))
    bundle = Bundle(files)

    cache_flag = [arg for arg in args if arg.startswith("--input=")][-1]
    arguments = [arg for arg in args if not arg.startswith(("--input=", "--function="))]
    arguments += [f"--module={bundle.path('check.vmfb')}", "--function=check"]
    for at, (start, count) in enumerate(calls):
        arguments += [
            f"--input=1x{count}xi64=@{bundle.path(f'{at}.bin')}",
            f"--input=1xi64={start}",
        ]
    return logits_check(
        model,
        replace(tool, bundles={**tool.bundles, "check": bundle}),
        answers.reference,
        (*arguments, cache_flag),
    )


CALLER = Caller(_calling)
