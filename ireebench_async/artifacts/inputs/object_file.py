"""Strings, sequences and maps as files of JSON. This file also runs on devices, by itself."""

from __future__ import annotations

import json
from typing import Any

import numpy as np


def _as_json(value: Any) -> object:
    if isinstance(value, np.ndarray):
        dtype = "O" if value.dtype.kind in "US" else value.dtype.str
        return {"array": value.ravel().tolist(), "dtype": dtype, "shape": value.shape}
    if isinstance(value, list):
        return {"sequence": list(map(_as_json, value))}
    if isinstance(value, dict):
        return {"map": list(value.items())}
    return {}


def _from_json(document: dict[str, Any]) -> Any:
    if "array" in document:
        return np.array(document["array"], document["dtype"]).reshape(document["shape"])
    if "sequence" in document:
        return list(map(_from_json, document["sequence"]))
    if "map" in document:
        return dict(document["map"])
    return None


def object_bytes(value: Any) -> bytes:
    return json.dumps(_as_json(value)).encode()


def read_object(path: str) -> Any:
    with open(path, "rb") as file:
        return _from_json(json.load(file))
