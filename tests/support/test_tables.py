import sys
from types import SimpleNamespace

import pytest

from ireebench_async.support.tables import load_table


def test_entries_are_listed_by_their_own_names_in_the_order_given(monkeypatch):
    onnx = SimpleNamespace(name=".onnx")
    mlir = SimpleNamespace(name=".mlir")
    monkeypatch.setitem(sys.modules, "seam.onnx", SimpleNamespace(FORMAT=onnx))
    monkeypatch.setitem(sys.modules, "seam.mlir", SimpleNamespace(FORMAT=mlir))
    table = load_table("seam", "FORMAT", ["onnx", "mlir"])
    assert list(table.items()) == [(".onnx", onnx), (".mlir", mlir)]


def test_a_module_without_an_entry_is_not_passed_over():
    with pytest.raises(AttributeError, match="FORMAT"):
        load_table("ireebench_async.support", "FORMAT", ["files"])
