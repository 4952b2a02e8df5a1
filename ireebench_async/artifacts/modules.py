"""Reading a compiled module."""

import anyio.to_thread

from ireebench_async.artifacts.signature import ModuleInfo, read_module
from ireebench_async.artifacts.toolchain import runtime_program
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.support.process import run_program


async def inspect_module(workshop: Workshop, digest: str, build: str | None = None) -> ModuleInfo:
    async def read() -> ModuleInfo:
        path = workshop.cache.blob(digest)
        tool = runtime_program(build, "iree-dump-module")
        done = await run_program([tool, "--output=metadata", path], timeout=120)
        if not path.stat().st_size:
            raise CaseError(Cause.IMPORT, "the module is an empty file")
        # One that this release cannot read may suit the device's tools, which have the last word.
        metadata = "" if done.status else done.text
        return await anyio.to_thread.run_sync(read_module, path, metadata)

    return await workshop.cache.memo(
        "signatures-2", (digest, build), ModuleInfo, read, is_final=lambda info: info.functions
    )
