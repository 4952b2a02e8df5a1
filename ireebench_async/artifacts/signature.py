"""What a module's functions take and give, and which hardware its code is for."""

import re
from pathlib import Path

from msgspec import Struct

from ireebench_async.artifacts.inputs.rule import Conventions

NUMERIC_TYPE = re.compile(r"[su]?i\d+|b?f(?:8E\w+|16|32|64)|index|complex<f\d+>")


class Slot(Struct, frozen=True):
    """An argument or a result."""

    dtype: str
    # A dimension is a size or, when it is dynamic, a name. A scalar has no shape.
    shape: tuple[int | str, ...] | None = None
    name: str = ""  # it decides the seeded values, so it never changes for a file
    alias: str = ""  # what people call it, if that is something else

    @property
    def is_numeric(self) -> bool:
        """And not a string, a sequence, a map or something unknown."""
        return bool(NUMERIC_TYPE.fullmatch(self.dtype))

    @property
    def type(self) -> str:
        """As IREE writes it, such as `?x3xf32`."""
        if self.shape == UNKNOWN_RANK:
            return f"*x{self.dtype}"
        sizes = ("?" if isinstance(dim, str) else dim for dim in self.shape or ())
        return "".join(f"{size}x" for size in sizes) + self.dtype

    def label(self, position: int, kind: str = "input") -> str:
        return self.alias or self.name or f"{kind}{position}"


class Function(Struct, frozen=True, omit_defaults=True):
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]
    conventions: Conventions = Conventions()


class ModuleInfo(Struct, frozen=True):
    functions: dict[str, Function]
    formats: tuple[str, ...] = ()  # embedded-elf-x86_64, cuda-nvptx-fb, ...
    # The CPU needs one of these sets, in LLVM's names.
    feature_sets: tuple[tuple[str, ...], ...] = ()
    gpu_architectures: tuple[str, ...] = ()


UNKNOWN = Slot("?")
UNKNOWN_RANK = (-1,)  # as a shape

# An exported function, as `iree-dump-module --output=metadata` prints it:
#   [  0] main(!vm.ref<?>) -> (!vm.ref<?>)
#         iree.abi.declaration: sync func @main(%input0: tensor<4xf32>) -> (%output0: tensor<4xf32>)
_EXPORT = re.compile(
    r"(?m)^ *\[ *\d+\] (?P<name>.+?)\((?P<inputs>[^()]*)\) -> \((?P<outputs>[^()]*)\)$"
    r"(?P<attributes>(?:\n {6,}\S.*)*)"
)
_DECLARATION = re.compile(r"iree\.abi\.declaration: .*?\((?P<inputs>%.*|)\) -> \((?P<outputs>.*)\)")
_SLOT_LABEL = re.compile(r"%[^\s:]+: ")
_SLOT_NAME = re.compile(
    r'(?:iree\.abi\.name|tf_saved_model\.index_path|ml_program\.identifier) = \[?"(?P<name>.*?)"'
)
_TENSOR = re.compile(r"tensor<(?P<dims>(?:(?:\d+|\?)x)*)(?P<dtype>\w+(?:<\w+>)?)")
_TORCH_TENSOR = re.compile(r"!torch\.v?tensor<\[(?P<dims>[\d?,]*)\],(?P<dtype>\w+(?:<\w+>)?)")
_TORCH_SCALARS = {"!torch.int": "i64", "!torch.float": "f64", "!torch.bool": "i1"}
_SCALAR = re.compile(r"(?:[su]?i|f)\d+\b|index\b")

_BYTECODE_SIZE = re.compile(r"FlatBuffer: (?P<bytes>\d+) bytes")
_HEADER_BYTES = 4096  # room for what precedes the bytecode in the file
_MOST_BYTES_SEARCHED = 32 << 20
_EXECUTABLE_FORMAT = re.compile(
    rb"(?:embedded-elf|system-elf|system-dylib|system-wasm|embedded-wasm)"
    rb"-(?:x86_64|x86_32|arm_64|arm_32|riscv_64|wasm_32)"
    rb"|cuda-nvptx-fb|rocm-hsaco-fb|vulkan-spirv-[a-z]+|metal-msl-fb|vmvx-bytecode-fb"
)
_CPU_FEATURES = re.compile(rb'cpu_features = "([-+\w,.]*)"')
_ENABLED_FEATURE = re.compile(r"\+([\w.-]+)")
_GPU_ARCHITECTURE = re.compile(rb'arch = "([\w.]+)"')


def parse_slot(text: str) -> Slot:
    """From an MLIR type, with its attributes after it."""
    named = _SLOT_NAME.search(text)
    name = named["name"] if named else ""
    tensor = _TENSOR.match(text)
    if tensor:
        dims = tensor["dims"].split("x")[:-1]
        shape = tuple(dim if dim == "?" else int(dim) for dim in dims)
        return Slot(tensor["dtype"], shape, name)
    tensor = _TORCH_TENSOR.match(text)
    if tensor:
        shape = tuple(dim if dim == "?" else int(dim) for dim in tensor["dims"].split(",") if dim)
        return Slot(tensor["dtype"].replace("si", "i"), shape, name)
    torch_scalar = _TORCH_SCALARS.get(text.partition(" ")[0])
    if torch_scalar:
        return Slot(torch_scalar, None, name)
    scalar = _SCALAR.match(text)
    if scalar:
        return Slot(scalar[0], None, name)
    return UNKNOWN


def _declared_slots(text: str) -> tuple[Slot, ...]:
    """Split at the labels, since a slot's attributes can hold commas."""
    return tuple(parse_slot(part) for part in _SLOT_LABEL.split(text)[1:])


def _undeclared_slots(text: str) -> tuple[Slot, ...]:
    return tuple(parse_slot(part.strip()) for part in text.split(",") if part)


def _function(export: re.Match[str]) -> Function:
    declared = _DECLARATION.search(export["attributes"])
    if declared:
        return Function(_declared_slots(declared["inputs"]), _declared_slots(declared["outputs"]))
    return Function(_undeclared_slots(export["inputs"]), _undeclared_slots(export["outputs"]))


def parse_functions(metadata: str) -> dict[str, Function]:
    """Read `iree-dump-module --output=metadata`. Without a declaration, tensors are `UNKNOWN`."""
    functions = {}
    for export in _EXPORT.finditer(metadata.partition("Exported Functions:")[2]):
        name = export["name"]
        # The compiler adds __init, and an $async twin of a function.
        if not name.startswith("__") and not name.endswith("$async"):
            functions[name] = _function(export)
    return functions


def _bytecode(path: Path, metadata: str) -> bytes:
    """The start of a module. The rest is weights and executables, and can be huge."""
    length = _MOST_BYTES_SEARCHED
    size = _BYTECODE_SIZE.search(metadata)
    if size:
        length = min(length, int(size["bytes"]) + _HEADER_BYTES)
    with path.open("rb") as file:
        return file.read(length)


def _distinct(pattern: re.Pattern[bytes], data: bytes) -> tuple[str, ...]:
    return tuple(sorted({text.decode() for text in pattern.findall(data)}))


def read_module(path: Path, metadata: str) -> ModuleInfo:
    """The compiler leaves each target's description in the bytecode, for its own error message."""
    bytecode = _bytecode(path, metadata)
    feature_lists = _distinct(_CPU_FEATURES, bytecode)
    return ModuleInfo(
        functions=parse_functions(metadata),
        formats=_distinct(_EXECUTABLE_FORMAT, bytecode),
        feature_sets=tuple(tuple(_ENABLED_FEATURE.findall(text)) for text in feature_lists),
        gpu_architectures=_distinct(_GPU_ARCHITECTURE, bytecode),
    )
