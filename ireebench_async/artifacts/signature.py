"""What a module's functions take and give, and which hardware its code is for."""

import mmap
import re
from pathlib import Path

from msgspec import Struct


class Slot(Struct, frozen=True):
    """An argument or result. A dimension is a size or, when dynamic, a name. A scalar has no shape."""

    dtype: str
    shape: tuple[int | str, ...] | None = None
    name: str = ""


class Function(Struct, frozen=True):
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]


class ModuleInfo(Struct, frozen=True):
    functions: dict[str, Function]
    formats: tuple[str, ...] = ()  # embedded-elf-x86_64, cuda-nvptx-fb, ...
    feature_sets: tuple[
        tuple[str, ...], ...
    ] = ()  # the CPU needs one of these sets, in LLVM's names
    gpu_architectures: tuple[str, ...] = ()


UNKNOWN = Slot("?")
_EXPORT = re.compile(r"(?m)^ *\[ *\d+\] (\S+?)\((.*?)\) -> \((.*?)\)$((?:\n {6,}\S.*)*)")
_FORMAT = re.compile(
    rb"(?:embedded-elf|system-elf|system-dylib|system-wasm|embedded-wasm)-(?:x86_64|x86_32|arm_64|arm_32|riscv_64|wasm_32)"
    rb"|cuda-nvptx-fb|rocm-hsaco-fb|vulkan-spirv-[a-z]+|metal-msl-fb|vmvx-bytecode-fb"
)


def _slot(text: str) -> Slot:
    named = re.search(
        r'(?:iree\.abi\.name|tf_saved_model\.index_path|ml_program\.identifier) = \[?"(.*?)"', text
    )
    name = named[1] if named else ""
    if found := re.match(r"tensor<((?:(?:\d+|\?)x)*)(\w+(?:<\w+>)?)", text):
        return Slot(
            found[2],
            tuple(int(dim) if dim != "?" else dim for dim in found[1].split("x")[:-1]),
            name,
        )
    scalar = re.match(r"(?:[su]?i|f)\d+\b|index\b", text)
    return Slot(scalar[0], None, name) if scalar else UNKNOWN


def parse_functions(metadata: str) -> dict[str, Function]:
    """Read `iree-dump-module --output=metadata`. Without a declaration only the counts are known."""
    functions = {}
    for name, takes, gives, attributes in _EXPORT.findall(
        metadata.partition("Exported Functions:")[2]
    ):
        if name.startswith("__") or name.endswith("$async"):
            continue
        inputs, outputs = (
            [_slot(each.strip()) for each in side.split(",") if each] for side in (takes, gives)
        )
        if declared := re.search(r"iree\.abi\.declaration: .*?\((.*)\) -> \((.*)\)", attributes):
            inputs, outputs = (
                [_slot(each) for each in re.split(r"%[^\s:]+: ", side)[1:]]
                for side in declared.groups()
            )
        functions[name] = Function(tuple(inputs), tuple(outputs))
    return functions


def read_module(path: Path, metadata: str) -> ModuleInfo:
    """The compiler leaves each target's description in the bytecode, for its own error message."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        described = re.search(r"FlatBuffer: (\d+) bytes", metadata)
        end = min(int(described[1]) + 4096 if described else len(data), 32 << 20)
        formats = {found.decode() for found in _FORMAT.findall(data, 0, end)}
        features = {
            found.decode() for found in re.findall(rb'cpu_features = "([-+\w,.]*)"', data[:end])
        }
        gpus = {found.decode() for found in re.findall(rb'arch = "([\w.]+)"', data[:end])}
    return ModuleInfo(
        parse_functions(metadata),
        tuple(sorted(formats)),
        tuple(tuple(re.findall(r"\+([\w.-]+)", each)) for each in sorted(features)),
        tuple(sorted(gpus)),
    )
