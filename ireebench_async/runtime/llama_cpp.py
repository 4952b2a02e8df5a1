"""llama.cpp on the CPU, through llama-bench."""

import dataclasses
import math
from collections.abc import Sequence
from statistics import median

from msgspec.structs import replace

from ireebench_async.artifacts.formats.base import Source
from ireebench_async.artifacts.formats.decoder import (
    CACHE_TYPE,
    DECODER,
    Call,
    check_is_same_model,
    check_positions,
    is_decoder,
)
from ireebench_async.artifacts.formats.gguf import contents_of
from ireebench_async.artifacts.formats.table import format_of, open_source
from ireebench_async.artifacts.inputs.feed import Feed
from ireebench_async.artifacts.tools import Tool, user_tool
from ireebench_async.core.case import Bundle, Model, Recipe
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, Unsupported
from ireebench_async.core.generation import Generated, Prefill
from ireebench_async.core.provenance import MODULE_BYTES
from ireebench_async.core.settings import Settings
from ireebench_async.instruments.stopwatch import Cues
from ireebench_async.metrics.bench import Calls, Drill, Stretch
from ireebench_async.runtime import peers
from ireebench_async.runtime.base import (
    Driller,
    Harness,
    Order,
    Prepared,
    Runtime,
    Timing,
    plain_failure,
)
from ireebench_async.runtime.check import TURNED_OFF, Check
from ireebench_async.runtime.google_benchmark import Row, objects_after
from ireebench_async.runtime.needs import unmet_need
from ireebench_async.runtime.provenance import NO_COMPILER, provenance_of, run_by, tool_version
from ireebench_async.runtime.tokens import logits_check, with_token_rates
from ireebench_async.support.process import Completed

_PROGRAM = "llama-bench"
_CHECKER = "llama-debug"
_HARNESS_NAME = "llama-bench"
_ON_ITS_PATH = "path"  # a flavour
_FILE = "model.gguf"
_CHECKED_TOKENS = 8
# $1 is where the logits go, and the rest is the program's command.
_SAVE_LOGITS = (
    'out=$1; shift; "$@" --save-logits --logits-output-dir "$out.d" >&2 && '
    'mv "$out.d/llamacpp-model.bin" "$out"; status=$?; rm -rf "$out.d"; exit $status'
)
_CUES = Cues(ready=("depth run", "generation run"), done=('"samples_ns"',), may_be_on_stderr=True)


def _timing_flags(settings: Settings) -> list[str]:
    """A repetition is a whole prompt or generation, so one is long enough."""
    return ["-o", "json", "-r", str(settings.repetitions or 1)]


def _command(recipe: Recipe, flags: list[str]) -> list[str]:
    assert recipe.prefill
    return [*recipe.tool, *flags, *recipe.prefill.args, *recipe.args]


def _test(done: Completed, kind: str) -> tuple[Row, int, list[float]]:
    """The row that counts tokens of that kind, how many, and each repetition's nanoseconds."""
    if done.status:
        raise plain_failure(done)
    for row in objects_after(done.text, r'\{\s*"build_commit"', from_match=True):
        tokens = row.get(kind)
        samples = row.get("samples_ns")
        if not isinstance(tokens, int) or tokens <= 0 or not isinstance(samples, list):
            continue
        if samples and all(isinstance(each, int | float) and each > 0 for each in samples):
            return row, tokens, samples
    raise CaseError(Cause.TOOL_FAILED, f"reported no timing for {kind}. It {done.problem}")


def read_timing(done: Completed) -> Timing:
    prompt_row, prompt, prompt_times = _test(done, "n_prompt")
    row, generated, times = _test(done, "n_gen")
    build = f"{row.get('build_commit')} (build {row.get('build_number')})"
    note = f"llama.cpp is {build}, with {row.get('backends')}, on {row.get('cpu_info')}"
    step = Timing(median(times) / generated, raw=[prompt_row, row], notes=(note,))
    return with_token_rates(step, median(prompt_times), prompt)


def _drill_command(recipe: Recipe, drill: Drill) -> list[str]:
    """A second -n would add a test, so the recipe's own is replaced."""
    *arguments, _, generated = recipe.args
    tokens = min(drill.calls, int(generated))
    repetitions = math.ceil(max(drill.stretches, 1) * drill.calls / tokens)
    flags = ["-o", "json", "--progress", "-p", "0", "-n", str(tokens), "-r", str(repetitions)]
    if not drill.warm_up:
        flags.append("--no-warmup")
    return [*recipe.tool, *arguments, *flags]


def read_calls(done: Completed, drill: Drill) -> Calls:
    row, tokens, times = _test(done, "n_gen")
    calls = Calls([Stretch(tokens, each / tokens) for each in times])
    if row.get("n_depth"):
        return dataclasses.replace(calls, no_first_call="llama-bench fills its cache first")
    return calls


def _output_arguments(arguments: Sequence[str], files: Sequence[str]) -> list[str]:
    return [*files, *arguments]


async def _find(order: Order, name: str) -> Tool | None:
    if program := peers.native_program(order.device, name):
        return await user_tool(order.workshop, program, order.profile, "native")
    if name in order.profile.properties.get("programs", "").split():
        return Tool((name,), {}, _ON_ITS_PATH)
    return None


async def _gguf(order: Order) -> tuple[Model, Source]:
    """With the model that it is from."""
    model = order.case.model
    assert model.llm
    if model.llm.gguf:
        model = Model(name=model.name, source=model.llm.gguf, llm=model.llm)
    source = await open_source(order.workshop, model)
    if is_decoder(format_of(model)):
        source = await DECODER.converted(order.workshop, model, source, "gguf")
    return model, source


async def _check(order: Order, model: Model, bundle: Bundle) -> Check | str:
    assert model.llm
    if not is_decoder(format_of(model)):
        return "a GGUF file of your own has no PyTorch model to be held against"
    if not model.verify:
        return TURNED_OFF
    checker = await _find(order, _CHECKER)
    if not checker:
        return f"{_PROGRAM} gives no logits back. Put {_CHECKER} beside it, which does"
    answers = await DECODER.answers(order.workshop, model, [Call(0, _CHECKED_TOKENS)])
    prompt = "".join(f"<{token}>" for token in answers.tokens[0])
    flags = ["-m", bundle.path(_FILE), "-p", prompt, "-c", "256", "-ngl", "0"]
    return logits_check(
        model,
        replace(checker, argv=("sh", "-c", _SAVE_LOGITS, _CHECKER)),
        answers.reference,
        (*checker.argv, *flags, "-t", str(order.case.threads)),
    )


class LlamaCpp(Runtime):
    name = "llama.cpp"
    formats = ("gguf",)
    harnesses = {
        _HARNESS_NAME: Harness(
            _PROGRAM,
            _timing_flags,
            read_timing,
            _output_arguments,
            driller=Driller(
                _drill_command,
                read_calls,
                _CUES,
                ("llama.cpp maps its file, so its first call does a part of the loading",),
            ),
            whole_command=_command,
        )
    }

    async def prepare(self, order: Order) -> Prepared:
        case = order.case
        workshop = order.workshop
        asked = case.model.llm
        assert asked
        tool = await _find(order, _PROGRAM)
        if not tool:
            raise Unsupported(
                f"there is no {_PROGRAM} in its `tools` or on its PATH. "
                "docs/llm.md says where to get it"
            )
        model, source = await _gguf(order)
        contents = await contents_of(workshop, source)
        check_positions(asked, contents.positions)
        if asked.gguf and is_decoder(format_of(case.model)):
            check_is_same_model(await open_source(workshop, case.model), contents)
        file_bytes = source.path.stat().st_size
        if need := unmet_need(case.model, order.profile, None, file_bytes):
            raise Unsupported(need)
        bundle = await workshop.cache.bundle({_FILE: source.path})
        flags = {"-m": bundle.path(_FILE), "-t": case.threads, "-ngl": 0, "-d": asked.depth}
        flags |= {"-ctk": CACHE_TYPE, "-ctv": CACHE_TYPE, "-n": asked.generate}  # -n stays last
        recipe = Recipe(
            harness=_HARNESS_NAME,
            tool=tool.argv,
            args=tuple(str(word) for pair in flags.items() for word in pair),
            bundles={**tool.bundles, "model": bundle},
            cpus=case.cpus,
            flavour=tool.flavour,
            prefill=Prefill(("-p", str(asked.prompt)), asked.prompt),
        )
        provenance = replace(
            await provenance_of(workshop, model, Feed(None, None), NO_COMPILER),
            counts={MODULE_BYTES: file_bytes},
            llm=Generated.of(asked, contents.weights, CACHE_TYPE, contents.bytes_for_a_token),
        )
        version = "as on its PATH"
        if tool.bundles:
            version = tool_version(tool, "")
        check = await _check(order, model, bundle) if order.verify else None
        return Prepared(recipe, check, provenance=run_by(provenance, version))


RUNTIME: Runtime = LlamaCpp()
