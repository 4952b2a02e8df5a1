"""A transformers decoder as a language model: prefill and decode with a cache, or a GGUF file."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from ireebench_async.artifacts.formats.base import Description, Format, Source
from ireebench_async.artifacts.formats.gguf import Contents
from ireebench_async.artifacts.formats.pytorch.environment import digest_of_scripts
from ireebench_async.artifacts.formats.table import open_source
from ireebench_async.artifacts.formats.transformers import Transformers
from ireebench_async.artifacts.hub import repository_of
from ireebench_async.artifacts.inputs.feed import Value
from ireebench_async.artifacts.reference import Reference
from ireebench_async.artifacts.sources import fetch
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, UsageError
from ireebench_async.core.generation import Generation
from ireebench_async.core.text import listed
from ireebench_async.support.files import read_text

CACHE_TYPE = "f16"  # llama-bench offers no wider one
FAMILIES = ("llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text", "gpt2")
# Of a logit against PyTorch's in f32, relative to its own size and a typical one's.
TOLERANCES = {"f32": 0.02, "f16": 0.04, "q8_0": 0.3}
_FEWEST_ROWS = 8  # so that the check's decode steps have a past to read
_TOKENIZER = "tokenizer.json"


class _Config(Struct):
    model_type: str = ""
    max_position_embeddings: int | None = None
    n_positions: int | None = None
    num_hidden_layers: int | None = None
    n_layer: int | None = None
    hidden_size: int | None = None
    n_embd: int | None = None
    quantization_config: object = None
    rope_scaling: dict[str, object] | None = None
    rope_parameters: dict[str, object] | None = None


class Exported(Struct, frozen=True):
    mlir: str  # blobs
    parameters: str
    width: int  # of a row of the cache
    bytes_for_a_token: int


class Call(NamedTuple):
    start: int
    tokens: int


class Answers(Struct, frozen=True):
    tokens: list[list[int]]  # of each call
    reference: Reference


@dataclass(frozen=True)
class Layout:
    """Shapes are static, so each function reads as much of the cache as its last position needs."""

    asked: Generation

    @property
    def decode_reach(self) -> int:
        return max(self.asked.depth + self.asked.generate, _FEWEST_ROWS)

    @property
    def rows(self) -> int:
        return max(self.asked.positions, _FEWEST_ROWS)

    @property
    def functions(self) -> dict[str, tuple[int, int]]:
        """Their tokens, and the rows that they can see."""
        return {"prefill": (self.asked.prompt, self.asked.depth), "decode": (1, self.decode_reach)}


def _read_config(source: Source) -> _Config:
    try:
        return msgspec.json.decode(read_text(source.path), type=_Config)
    except (msgspec.DecodeError, UsageError) as error:
        raise CaseError(Cause.IMPORT, f"cannot read its config.json: {error}") from None


def check_is_same_model(source: Source, gguf: Contents) -> None:
    """As far as sizes can tell. Otherwise a winner would be named between two models."""
    config = _read_config(source)
    layers = config.num_hidden_layers or config.n_layer or gguf.layers
    width = config.hidden_size or config.n_embd or gguf.width
    if (layers, width) != (gguf.layers, gguf.width):
        raise CaseError(
            Cause.INPUT,
            f"--gguf is another model: it has {gguf.layers} layers of width {gguf.width}, "
            f"and this has {layers} of width {width}",
        )


def _check_config(model: Model, source: Source) -> None:
    """Before torch is even started."""
    assert model.llm
    config = _read_config(source)
    problem = None
    limit = config.max_position_embeddings or config.n_positions
    rope = config.rope_scaling or config.rope_parameters or {}
    rope_type = rope.get("rope_type") or rope.get("type")
    if config.model_type not in FAMILIES:
        problem = (
            f"its architecture is {config.model_type or 'not named'}, and the language models that "
            f"can be exported are {listed(FAMILIES)}. `ireebench run` times one plain pass of it"
        )
    elif config.quantization_config:
        problem = (
            "it is stored quantized, which cannot be exported. Use the original, and --weights"
        )
    elif rope_type in ("dynamic", "longrope"):
        problem = f"its RoPE ({rope_type}) changes with the length, which cannot be exported"
    if problem:
        raise CaseError(Cause.IMPORT, problem)
    check_positions(model.llm, limit)


def check_positions(asked: Generation, limit: int | None) -> None:
    if limit and asked.positions > limit:
        problem = f"it has {limit:,} positions, and {asked.shape} needs {asked.positions:,}"
        raise CaseError(Cause.INPUT, f"{problem}. Lower --prompt, --generate or --depth")


async def _tokenizer(workshop: Workshop, model: Model, source: Source) -> Path | None:
    repository = repository_of(model.source)
    if not repository:
        beside = source.path.with_name(_TOKENIZER)
        return beside if os.path.isfile(beside) else None
    with suppress(CaseError):
        return await fetch(workshop, f"hf://{repository}@{source.revision}/{_TOKENIZER}")
    return None


class Decoder(Transformers):
    name = "decoder"
    converts_to = ("gguf",)
    own_keys = ("torch_python",)

    @property
    def title(self) -> str:
        return "language models"

    async def describe(
        self, workshop: Workshop, model: Model, source: Source, build: str | None
    ) -> Description:
        _check_config(model, source)
        return Description()  # nothing is fed by the usual rules

    def wants_fitting(self, model: Model, source: Source) -> bool:
        return False

    def routes(self, model: Model) -> list[Model]:
        return [model]

    def import_key(self, model: Model, source: Source) -> tuple[object, ...]:
        assert model.llm
        layout = Layout(model.llm)
        shapes = (layout.functions, layout.rows)
        return source.digest, model.llm.weights, shapes, digest_of_scripts()

    async def exported(self, workshop: Workshop, model: Model) -> Exported:
        asked = model.llm
        assert asked
        cache = workshop.cache
        source = await open_source(workshop, model)
        _check_config(model, source)
        caller = await self.caller(workshop, model, source)
        layout = Layout(asked)

        async def export() -> Exported:
            workshop.begin(f"exporting {model.name} for {asked.shape}")
            with cache.scratch() as folder:
                facts = await caller.call(
                    "export_decoder",
                    folder,
                    dict[str, int],
                    (Cause.IMPORT, f"cannot export {model.name}"),
                    weights=asked.weights,
                    rows=layout.rows,
                    functions=layout.functions,
                )
                mlir = await cache.take(folder / "exported/model.mlirbc")
                return Exported(mlir, await cache.take(folder / "exported/model.irpa"), **facts)

        key = (self.import_key(model, source), caller.environment.versions)
        return await cache.memo("decoders", key, Exported, export)

    async def to_mlir(self, workshop: Workshop, model: Model, source: Source) -> Path:
        return workshop.cache.named((await self.exported(workshop, model)).mlir, "model.mlir")

    async def converted(self, workshop: Workshop, model: Model, source: Source, to: str) -> Source:
        assert model.llm
        weights = model.llm.weights
        _check_config(model, source)
        caller = await self.caller(workshop, model, source)

        async def write() -> str:
            workshop.begin(f"writing {model.name} as GGUF")
            failure = (Cause.IMPORT, f"cannot write {model.name} as GGUF")
            with workshop.cache.scratch() as folder:
                await caller.call("write_gguf", folder, type(None), failure, weights=weights)
                return await workshop.cache.take(folder / "model.gguf")

        key = (source.digest, weights, caller.environment.identity)
        digest = await workshop.cache.memo("ggufs", key, str, write)
        return Source(workshop.cache.blob(digest), digest)

    async def answers(self, workshop: Workshop, model: Model, calls: list[Call]) -> Answers:
        """PyTorch's logits, in f32, after each of the calls."""
        cache = workshop.cache
        source = await open_source(workshop, model)
        caller = await self.caller(workshop, model, source)
        tokenizer = await _tokenizer(workshop, model, source)

        async def work_out() -> Answers:
            failure = (Cause.IMPORT, f"PyTorch cannot run {model.name}")
            arguments = {"tokenizer": tokenizer and str(tokenizer), "calls": calls}
            values = []
            with cache.scratch() as folder:
                fed = await caller.call(
                    "decoder_answers", folder, list[list[int]], failure, **arguments
                )
                for file in (folder / f"{number}.bin" for number in range(len(calls))):
                    values.append(Value("f32", (file.stat().st_size // 4,), await cache.take(file)))
            notes = []
            if not tokenizer:
                notes.append(f"It has no {_TOKENIZER}, so it is checked on seeded tokens")
            return Answers(fed, Reference("PyTorch", tuple(values), notes=tuple(notes)))

        spelling = tokenizer and await cache.digest(tokenizer)
        key = (source.digest, spelling, calls, caller.environment.identity)
        return await cache.memo("decoder-answers", key, Answers, work_out)


DECODER = Decoder()


def is_decoder(model_format: Format) -> bool:
    return model_format is DECODER
