"""From a model file to something that the compiler reads."""

from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from ireebench_async.artifacts.signature import Function
from ireebench_async.artifacts.sources import fetch
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model, digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, Unsupported
from ireebench_async.support.packages import package_version

_IMPORTERS = {"onnx": ("iree-base-compiler", "onnx"), "tflite": ("tosa-converter-for-tflite",)}


class Description(Struct, frozen=True):
    signature: Function
    opset: int = 0
    external_files: tuple[str, ...] = ()
    custom_operators: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    path: Path
    digest: str  # of the file and of any weights beside it
    description: Description | None = None  # ONNX and TFLite files describe themselves


async def open_source(shop: Workshop, model: Model) -> Source:
    return await shop.cache.once(
        ("source", model.source, model.sha256, model.optional), lambda: _open(shop, model)
    )


async def _open(shop: Workshop, model: Model) -> Source:
    try:
        path = await fetch(shop, model.source, model.sha256)
    except CaseError as error:
        if model.optional and error.cause == Cause.DOWNLOAD:
            raise Unsupported(
                f"{model.name} is optional, and cannot be downloaded: {error}"
            ) from None
        raise
    digest = await shop.cache.digest(path, keep=model.format == "vmfb")
    if model.format not in _IMPORTERS:
        return Source(path, digest)

    async def describe() -> Description:
        with shop.cache.scratch() as folder:
            try:
                return await shop.call(
                    f"describe_{model.format}", folder, Description, Cause.IMPORT, path=str(path)
                )
            except CaseError as error:
                raise CaseError(Cause.IMPORT, f"cannot read {model.source}: {error}") from None

    description = await shop.cache.memo("descriptions", digest, Description, describe)
    weights = [await shop.cache.digest(path.parent / name) for name in description.external_files]
    return Source(path, digest_of(digest, weights), description)


async def compiler_input(shop: Workshop, model: Model, source: Source) -> Path:
    description = source.description
    if description is None:
        return source.path
    if description.custom_operators:
        raise CaseError(
            Cause.IMPORT, f"unsupported custom operator: {', '.join(description.custom_operators)}"
        )

    async def convert() -> str:
        shop.say(f"importing {model.name}")
        options = {"opset": description.opset} if model.format == "onnx" else {}
        with shop.cache.scratch() as folder:
            try:
                await shop.call(
                    f"import_{model.format}",
                    folder,
                    type(None),
                    Cause.IMPORT,
                    path=str(source.path),
                    **options,
                )
            except CaseError as error:
                raise CaseError(Cause.IMPORT, f"cannot import {model.source}: {error}") from None
            return await shop.cache.take(folder / "imported")

    # The compiler names executables after the file, and a blob's own name would tell nobody anything.
    return shop.cache.named(
        await shop.cache.memo("imports", import_key(model, source), str, convert), "model.mlir"
    )


def import_key(model: Model, source: Source) -> tuple[object, ...]:
    return source.digest, [package_version(name) for name in _IMPORTERS.get(model.format, ())]
