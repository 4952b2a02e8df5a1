"""The choices that multiply one model into its cases, and what is asked of those."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from ireebench_async.core.case import DEFAULT_RUNTIME, Positive

Driver = Literal["auto", "gpu", "local-task", "local-sync", "cuda", "hip", "metal", "vulkan"]


class Matrix(Struct, frozen=True, kw_only=True, omit_defaults=True):
    drivers: tuple[Driver, ...] = ("auto",)
    variants: tuple[str, ...] = ("default",)
    runtimes: tuple[str, ...] = (DEFAULT_RUNTIME,)
    litert_delegates: tuple[Literal["xnnpack", "cpu", "gpu"], ...] = ("xnnpack",)
    cores: tuple[str, ...] = ()
    threads: tuple[Positive, ...] = ()
    devices: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    gpus: tuple[Annotated[int, Meta(ge=0)], ...] = ()  # positions in the profile's list
    metrics: tuple[str, ...] = ()
    limits: dict[str, float] = {}
