"""Models written in a line or two, in each format."""

from pathlib import Path

import numpy as np
import pytest


def weights(*shape, dtype=np.float32):
    return np.random.RandomState(len(shape)).uniform(-1, 1, shape).astype(dtype)


def onnx_graph(text, name="net.onnx", opset=17, **constants):
    import onnx.parser

    header = f'<ir_version: 8, opset_import: ["": {opset}, "ai.onnx.ml": 2, "mine": 1]>'
    model = onnx.parser.parse_model(f"{header} g {text}")
    for label, array in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), label))
    Path(name).parent.mkdir(exist_ok=True)
    onnx.save(model, name)
    return Path(name).absolute()


def mlir_text(text, name="net.mlir"):
    Path(name).write_text(text)
    return Path(name).absolute()


class Lite:
    """A TFLite model, built tensor by tensor. A size of -1 is dynamic."""

    def __init__(self):
        self.schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
        self.model = self.schema.ModelT(version=3, subgraphs=[], operatorCodes=[], signatureDefs=[])
        self.model.buffers = [self.schema.BufferT()]

    def signature(self, name):
        self.graph = self.schema.SubGraphT(
            name=name, tensors=[], inputs=[], outputs=[], operators=[]
        )
        entry = self.schema.SignatureDefT(signatureKey=name, inputs=[], outputs=[])
        entry.subgraphIndex = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)
        self.model.signatureDefs.append(entry)
        return self

    def tensor(self, shape, dtype="FLOAT32", name=None, scale=None):
        number = len(self.graph.tensors)
        tensor = self.schema.TensorT(name=name or f"t{number}", shape=[abs(size) for size in shape])
        tensor.shapeSignature = list(shape)
        tensor.type = getattr(self.schema.TensorType, dtype)
        if scale:
            tensor.quantization = self.schema.QuantizationParametersT(scale=[scale], zeroPoint=[0])
        self.graph.tensors.append(tensor)
        return number

    def input(self, name, shape, dtype="FLOAT32"):
        number = self.tensor(shape, dtype, f"{self.graph.name}_{name}:0")
        self.graph.inputs.append(number)
        self.model.signatureDefs[-1].inputs.append(self.schema.TensorMapT(name, number))
        return number

    def constant(self, array, scale=None):
        number = self.tensor(array.shape, array.dtype.name.upper(), scale=scale)
        self.graph.tensors[number].buffer = len(self.model.buffers)
        self.model.buffers.append(self.schema.BufferT(data=array.ravel().view(np.uint8)))
        return number

    def op(self, name, inputs, result, options=None, **fields):
        code = getattr(self.schema.BuiltinOperator, name)
        opcode = self.schema.OperatorCodeT(builtinCode=code, deprecatedBuiltinCode=min(code, 127))
        operator = self.schema.OperatorT(len(self.model.operatorCodes), inputs, [result])
        if options:
            operator.builtinOptionsType = getattr(self.schema.BuiltinOptions, options)
            operator.builtinOptions = getattr(self.schema, f"{options}T")(**fields)
        self.model.operatorCodes.append(opcode)
        self.graph.operators.append(operator)
        return result

    def returns(self, number):
        self.graph.outputs.append(number)
        self.model.signatureDefs[-1].outputs.append(self.schema.TensorMapT("y", number))

    def save(self, name="net.tflite"):
        from ai_edge_litert.tools.flatbuffer_utils import write_model

        write_model(self.model, name)
        return Path(name).absolute()


def lite_convolution(channels=3):
    net = Lite().signature("serving_default")
    image = net.input("image", [1, -1, -1, channels])
    constants = [net.constant(weights(8, 3, 3, 3)), net.constant(weights(8))]
    result = net.tensor([1, -1, -1, 8])
    net.returns(
        net.op("CONV_2D", [image, *constants], result, "Conv2DOptions", strideW=1, strideH=1)
    )
    return net.save()


def lite_signatures():
    net = Lite()
    for name, operator, length in (("prefill", "TANH", 64), ("decode", "LOGISTIC", 1)):
        x = net.signature(name).input("x", [1, length, 8])
        net.returns(net.op(operator, [x], net.tensor([1, length, 8])))
    return net.save()
