"""A `.toy` file holds a number N, and means "multiply four floats by N".

Copy this to artifacts/formats/toy.py, and add the line `"toy",` to the table there.
"""

from dataclasses import replace
from pathlib import Path

from ireebench_async.artifacts.arrays import read_arrays, write_arrays
from ireebench_async.artifacts.formats import steps
from ireebench_async.artifacts.formats.base import Description, Format
from ireebench_async.artifacts.signature import Function, Slot

FOUR_FLOATS = Slot("f32", (4,))
PROGRAM = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %factor = arith.constant dense<FACTOR> : tensor<4xf32>
  %y = arith.mulf %x, %factor : tensor<4xf32>
  return %y : tensor<4xf32>
}"""


class Toy(Format):
    name = "toy"
    endings = ("toy",)
    reference_name = "numpy"

    async def open(self, workshop, model):
        source = await super().open(workshop, model)
        return replace(
            source, description=Description({"main": Function((FOUR_FLOATS,), (FOUR_FLOATS,))})
        )

    async def to_mlir(self, workshop, model, source):
        key = self.import_key(model, source)
        return await steps.convert(workshop, model, source, key, import_toy)

    async def reference(self, workshop, model, source, feed, delegate):
        return await steps.run_reference(workshop, source, feed, run_toy, "numpy")


FORMAT: Format = Toy()


def import_toy(path):
    factor = float(Path(path).read_text())
    Path(steps.IMPORTED).write_text(PROGRAM.replace("FACTOR", f"{factor:e}"))


def run_toy(path, specs):
    (x,) = read_arrays(specs)
    return write_arrays([x * float(Path(path).read_text())])
