"""A program that `torch.export.save` wrote. To load one can unpickle, as a script can."""

from ireebench_async.artifacts.formats.base import Format, Source
from ireebench_async.artifacts.formats.pytorch.base import PyTorchFormat
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError


class ExportedProgram(PyTorchFormat):
    name = "pt2"
    endings = ("pt2",)

    async def open(self, workshop: Workshop, model: Model) -> Source:
        if model.source.startswith("hf://"):
            raise CaseError(
                Cause.IMPORT,
                f"{model.source} is a .pt2, which can run code, and only safetensors are loaded "
                "from the hub. If you trust it, download it and give its path",
            )
        return await super().open(workshop, model)


FORMAT: Format = ExportedProgram()
