"""From what torch says of a model to its `Description`."""

from collections.abc import Sequence

from msgspec import Struct

from ireebench_async.artifacts.cache import Cache
from ireebench_async.artifacts.formats.base import Description
from ireebench_async.artifacts.inputs.feed import Value
from ireebench_async.artifacts.inputs.rule import Conventions, Kind, Rule
from ireebench_async.artifacts.inputs.sizes import UNNAMED, value_of
from ireebench_async.artifacts.signature import Function, Slot

_FUNCTION = "forward"
_ALIASES = {
    "batch": ("batch_size",),
    "length": ("sequence_length", "samples", "frames"),
    "decoder_length": ("decoder_sequence_length",),
    "image_size": ("height", "width"),
}


class Tensor(Struct, frozen=True):
    dtype: str
    shape: tuple[int, ...]
    file: str  # in a job's folder. In the cache, a blob's digest


class Input(Struct, frozen=True):
    name: str
    dtype: str
    shape: tuple[int | str, ...]
    usual_shape: tuple[int, ...]
    example: Tensor | None
    constant: int | None
    tokens: tuple[int, ...] | None


class Output(Struct, frozen=True):
    name: str
    dtype: str
    shape: tuple[int, ...]  # at the usual sizes
    is_random: bool


class Signature(Struct, frozen=True):
    """What the job `describe` returns."""

    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    notes: tuple[str, ...]


def _rule(cache: Cache, wanted: Input) -> Rule | None:
    if example := wanted.example:
        value = Value(example.dtype, example.shape, example.file)
        return Rule(Kind.EXAMPLE, spec=value.spec(cache.blob(value.digest)))
    if wanted.tokens:
        return Rule(Kind.TOKENS, wanted.tokens)
    if wanted.constant is not None:
        return Rule(Kind.CONSTANT, (wanted.constant,))
    return None


def _usual_sizes(inputs: Sequence[Input]) -> dict[str, int]:
    pairs = (pair for each in inputs for pair in zip(each.shape, each.usual_shape, strict=True))
    return {dim: size for dim, size in pairs if isinstance(dim, str)}


def _aliases(inputs: Sequence[Input], names: set[str]) -> dict[str, tuple[str, ...]]:
    """Short words, and INPUT:AXIS as for any model."""
    aliases = {
        alias: tuple(name for name in meant if name in names) for alias, meant in _ALIASES.items()
    }
    if "sequence_length" in names:  # beside speech, the length is the text's
        aliases["length"] = ("sequence_length",)
    for each in inputs:
        for axis, dim in enumerate(each.shape):
            if isinstance(dim, str):
                aliases[f"{each.name}:{axis}"] = (dim,)
    return {alias: meant for alias, meant in aliases.items() if meant}


def description_of(cache: Cache, signature: Signature) -> Description:
    sizes = _usual_sizes(signature.inputs)
    rules = {each.name: _rule(cache, each) for each in signature.inputs}
    conventions = Conventions(
        sizes={name: size for name, size in sizes.items() if value_of(name, sizes) is None},
        aliases=_aliases(signature.inputs, set(sizes)),
        rules={name: rule for name, rule in rules.items() if rule},
        notes=signature.notes,
    )
    inputs = tuple(Slot(each.dtype, each.shape, each.name) for each in signature.inputs)
    outputs = []
    for each in signature.outputs:
        shape: tuple[int | str, ...] = each.shape
        if sizes or each.is_random:  # only a call tells its sizes
            shape = (UNNAMED,) * len(shape)
        outputs.append(Slot(each.dtype, shape, each.name))
    random = tuple(at for at, each in enumerate(signature.outputs) if each.is_random)
    return Description(
        {_FUNCTION: Function(inputs, tuple(outputs), conventions)},
        aliases={"main": _FUNCTION},
        random_outputs={_FUNCTION: random},
    )
