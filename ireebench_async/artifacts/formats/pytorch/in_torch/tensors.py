"""Tensors to and from raw files, under IREE's names for their types."""

from pathlib import Path
from typing import Any

import torch

from .failures import Refusal

_TYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "i1": torch.bool,
    "i8": torch.int8,
    "ui8": torch.uint8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "complex<f32>": torch.complex64,
    "complex<f64>": torch.complex128,
}
_NAMES = {dtype: name for name, dtype in _TYPES.items()}


def type_name(tensor: Any) -> str:
    if tensor.dtype not in _NAMES:
        raise Refusal(f"it takes or gives {tensor.dtype}, which cannot be fed or compared")
    return _NAMES[tensor.dtype]


def read(spec: str) -> Any:
    """From a spec such as `2x3xf32=@raw.bin`."""
    head, _, path = spec.partition("=@")
    sizes = []
    while head[0].isdigit():
        size, _, head = head.partition("x")
        sizes.append(int(size))
    data = bytearray(Path(path).read_bytes())
    if not data:  # frombuffer takes no empty buffer
        return torch.empty(sizes, dtype=_TYPES[head])
    return torch.frombuffer(data, dtype=_TYPES[head]).reshape(sizes).clone()


def as_bytes(tensor: Any) -> Any:
    """A numpy array of its bytes, in C order. numpy itself has no bf16."""
    flat = tensor.detach().resolve_conj().flatten().clone(memory_format=torch.contiguous_format)
    return flat.view(torch.uint8).numpy()


def write(tensor: Any, file_name: str) -> dict[str, object]:
    as_bytes(tensor).tofile(file_name)
    return {"dtype": type_name(tensor), "shape": list(tensor.shape), "file": file_name}


def are_same(first: Any, second: Any) -> bool:
    """Bit for bit, so that NaN equals itself."""
    return bool(first.shape == second.shape and (as_bytes(first) == as_bytes(second)).all())
