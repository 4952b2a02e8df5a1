"""Weights that lie in other files. We read them ourselves, since onnx refuses links."""

import mmap
import os
from collections.abc import Iterator, Mapping
from typing import Any

import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

_PROTOBUF_BYTES = (2 << 30) - (64 << 20)  # its limit, less room for what shape inference adds


def load(path: str) -> Any:
    return onnx.load(path, format="protobuf", load_external_data=False)


def _tensors_in(message: Any) -> Iterator[Any]:
    """Weights also lie in attributes, subgraphs, functions and sparse tensors."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type and field.name not in ("value_info", "input", "output"):
            if hasattr(value, "DESCRIPTOR"):  # one message, and not a list of them
                value = [value]
            for part in value:
                yield from _tensors_in(part)


def external_tensors(model: Any) -> list[Any]:
    return list(filter(uses_external_data, _tensors_in(model)))


def location_of(tensor: Any) -> str:
    return next((entry.value for entry in tensor.external_data if entry.key == "location"), "")


def fits_in_one_file(path: str, files: Mapping[str, str]) -> bool:
    return not files or sum(map(os.path.getsize, [path, *files.values()])) < _PROTOBUF_BYTES


class Weights:
    def __init__(self, files: Mapping[str, str]) -> None:
        self._files = files
        self._mapped: dict[str, memoryview] = {}

    def _whole(self, name: str) -> memoryview:
        if name not in self._mapped:
            with open(self._files[name], "rb") as file:
                if not os.fstat(file.fileno()).st_size:  # an empty file cannot be mapped
                    return memoryview(b"")
                data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
            self._mapped[name] = memoryview(data)
        return self._mapped[name]

    def of(self, tensor: Any) -> memoryview:
        info = ExternalDataInfo(tensor)
        data = self._whole(info.location)[info.offset or 0 :]
        if info.length is None:
            return data
        if len(data) < info.length:
            raise ValueError(f"{info.location} ends before the weight '{tensor.name}' does")
        return data[: info.length]

    def put_into(self, model: Any, most_bytes: int = _PROTOBUF_BYTES) -> None:
        for tensor in external_tensors(model):
            data = self.of(tensor)
            if len(data) <= most_bytes:
                tensor.raw_data = bytes(data)
                tensor.data_location = onnx.TensorProto.DEFAULT
                del tensor.external_data[:]
