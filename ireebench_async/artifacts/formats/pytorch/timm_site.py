"""timm, for the few models that are built on it, as wheels that are unpacked for those alone.

It is no part of the extra. It needs torchvision, which works beside just one build of torch, and
a torchvision that does not work breaks every model of transformers.
"""

import sys

from ireebench_async.artifacts.formats.pytorch.environment import Environment
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Bundle
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError

PACKAGES = ("timm", "torchvision")
_TIMM = "timm==1.0.32"
_TORCHVISION_AHEAD = 15  # torch 2.13 goes with torchvision 0.28


async def timm_site(workshop: Workshop, environment: Environment) -> Bundle:
    minor = int(environment.versions["torch"].split(".")[1])
    wanted = [_TIMM, f"torchvision==0.{minor + _TORCHVISION_AHEAD}.*", "pillow"]

    async def download() -> Bundle:
        workshop.begin("downloading timm, torchvision and pillow (20 MB), which the model needs")
        with workshop.cache.scratch() as folder:
            done = await workshop.download_wheels(folder, "--only-binary=:all:", *wanted)
            if done.status:
                raise CaseError(Cause.DOWNLOAD, f"cannot get timm: pip {done.problem}")
            wheels = sorted(folder.iterdir())
            return Bundle({path.name: await workshop.cache.take(path) for path in wheels})

    return await workshop.cache.memo("sites", (wanted, sys.version), Bundle, download)
