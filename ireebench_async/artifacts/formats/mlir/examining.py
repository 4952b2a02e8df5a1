"""What an MLIR function needs of its inputs. Every dialect is first lowered to linalg.

IREE checks neither sizes nor indices as it runs, so there is no trial: all comes from the program.
"""

import re
import subprocess
from typing import Any

from iree.compiler import ir
from iree.compiler.passmanager import PassManager

from ireebench_async.artifacts.formats.mlir.flows import Flows
from ireebench_async.artifacts.formats.mlir.reading import op_name, operations_in, public_functions
from ireebench_async.artifacts.formats.mlir.shapes import Shapes
from ireebench_async.artifacts.inputs.hints import Examination, Hints
from ireebench_async.artifacts.signature import parse_slot
from ireebench_async.artifacts.toolchain import compiler_folder

_TO_GENERIC = "builtin.module(inline,any(linalg-generalize-named-ops,canonicalize,cse))"
_NEEDS_POSITIVE = re.compile(r"(?i)log|sqrt|pow")


def _could_be_invalid(function: Any) -> bool:
    """Lowering costs seconds, and most functions of static floats take anything."""
    slots = [parse_slot(str(kind)) for kind in function.attributes["function_type"].value.inputs]
    if any("?" in slot.type or "f" not in slot.dtype for slot in slots):
        return True
    return any(_NEEDS_POSITIVE.search(op_name(each)) for each in operations_in(function))


def _arguments(function: Any, count: int) -> dict[Any, int]:
    """The positions of the values that stand for the function's inputs."""
    arguments = list(function.regions[0].blocks[0].arguments)[:count]
    positions = {argument: position for position, argument in enumerate(arguments)}
    for operation in operations_in(function):
        if operation.name == "hal.tensor.import" and operation.operands[0] in positions:
            positions[operation.result] = positions[operation.operands[0]]
    return positions


def examine(path: str, function: str) -> Examination:
    with ir.Context():
        try:
            original = ir.Module.parseFile(path)
        except ir.MLIRError:
            return Examination()
        source = public_functions(original).get(function)
        if source is None or not _could_be_invalid(source):
            return Examination()
        count = len(source.attributes["function_type"].value.inputs)
        lowering = [path, "--compile-to=input", "--emit-mlir-bytecode", "-o", "lowered"]
        if subprocess.run([compiler_folder() / "iree-compile", *lowering]).returncode:
            return Examination()  # the real compile says why
        module = ir.Module.parseFile("lowered")
        PassManager.parse(_TO_GENERIC).run(module.operation)
        functions = public_functions(module)
        body = functions.get(f"{function}$async", functions.get(function))
        if body is None:
            return Examination()
        return Examination(_hints(body, _arguments(body, count)))


def _hints(function: Any, arguments: dict[Any, int]) -> Hints:
    hints = Hints()
    shapes = Shapes(arguments)
    operations = list(operations_in(function))
    for operation in operations:
        shapes.learn(operation)
    shapes.tell(hints)
    Flows(arguments, shapes, hints).follow(operations)
    return hints
