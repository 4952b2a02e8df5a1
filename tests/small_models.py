"""Tiny ONNX and TFLite models, written here."""

from pathlib import Path

import numpy as np
import pytest


def onnx_model(body="y = Tanh(x)"):
    import onnx.parser

    header = '<ir_version: 8, opset_import: ["": 17, "mine": 1]>'
    graph = f"g (float[n, 8] x) => (float[n, 8] y) {{ {body} }}"
    onnx.save(onnx.parser.parse_model(f"{header} {graph}"), "net.onnx")
    return Path("net.onnx").absolute()


def tflite_model(custom=None):
    """tanh of a tensor with a dynamic batch, or a custom operator in its place."""
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
    from ai_edge_litert.tools.flatbuffer_utils import write_model

    def make(kind, **fields):
        value = getattr(schema, f"{kind}T")()
        vars(value).update(fields)
        return value

    code = schema.BuiltinOperator.CUSTOM if custom else schema.BuiltinOperator.TANH
    tensors = [
        make("Tensor", name=name, shape=np.array([1, 16], np.int32), shapeSignature=[-1, 16])
        for name in ("x", "y")
    ]
    operator = make("Operator", inputs=[0], outputs=[1])
    graph = make(
        "SubGraph", name="main", tensors=tensors, inputs=[0], outputs=[1], operators=[operator]
    )
    opcode = make("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code, customCode=custom)
    model = make(
        "Model", version=3, subgraphs=[graph], operatorCodes=[opcode], buffers=[make("Buffer")]
    )
    write_model(model, "lite.tflite")
    return Path("lite.tflite").absolute()
