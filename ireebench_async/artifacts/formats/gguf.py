"""llama.cpp's own format. Only that runs it."""

import math
from pathlib import Path

from msgspec import Struct

from ireebench_async.artifacts.formats.base import Format, Source
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, Unsupported

_MAGIC = b"GGUF"
_TABLES = ("token_embd.weight", "position_embd.weight")


class Contents(Struct, frozen=True):
    weights: str  # their precision
    bytes_for_a_token: int
    positions: int | None  # that it was made for
    layers: int | None
    width: int | None


def read_contents(path: str) -> Contents:
    """A job."""
    import gguf

    reader = gguf.GGUFReader(path)
    sizes = {tensor.name: int(tensor.n_bytes) for tensor in reader.tensors}
    if not sizes:
        raise ValueError("it holds no weights")
    if "output.weight" not in sizes:  # then the table of tokens is the head too
        sizes["output.weight"] = sizes.get(_TABLES[0], 0)
    # By its tensors, since a file may name no type, or that of the file that it was made from.
    counts: dict[str, int] = {}
    for tensor in reader.tensors:
        kind = tensor.tensor_type.name.lower()
        counts[kind] = counts.get(kind, 0) + math.prod(map(int, tensor.shape))
    kinds = sorted(counts, key=counts.__getitem__, reverse=True)
    main = [kind for kind in kinds if kind == kinds[0] or counts[kind] > sum(counts.values()) / 8]
    fields = {name.partition(".")[2]: field for name, field in reader.fields.items()}

    def number(name: str) -> int | None:
        return int(fields[name].contents()) if name in fields else None

    return Contents(
        "+".join(main),
        sum(size for name, size in sizes.items() if name not in _TABLES),
        *map(number, ("context_length", "block_count", "embedding_length")),
    )


async def contents_of(workshop: Workshop, source: Source) -> Contents:
    async def read() -> Contents:
        with source.path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise CaseError(Cause.IMPORT, "it is no GGUF file: it does not start as one")
        with workshop.cache.scratch() as folder:
            try:
                contents = await workshop.call(
                    read_contents, folder, Contents, Cause.IMPORT, path=str(source.path)
                )
            except CaseError as error:
                raise CaseError(
                    Cause.IMPORT, f"its GGUF file is damaged or cut short: {error}"
                ) from None
        await workshop.cache.check_unchanged(source.path)
        return contents

    return await workshop.cache.memo("gguf-contents", source.digest, Contents, read)


class Gguf(Format):
    name = "gguf"
    endings = ("gguf",)
    table_defaults = {"llm": {}, "runtimes": ["llama.cpp"]}

    @property
    def as_language_model(self) -> Format:
        return self

    async def to_mlir(self, workshop: Workshop, model: Model, source: Source) -> Path:
        raise Unsupported("IREE cannot run a .gguf. Give its transformers model, with --gguf")


FORMAT: Format = Gguf()
