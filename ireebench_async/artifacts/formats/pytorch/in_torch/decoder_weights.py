"""A decoder's matrices in fewer bits, rounded as llama.cpp's formats of those names round."""

from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

BLOCK = 32  # values that share a scale in q8_0
_LARGEST = 127


def _widened(values: Any, scales: Any) -> Any:
    blocks = values.unflatten(-1, (-1, BLOCK)).float()
    return (blocks * scales.float().unsqueeze(-1)).flatten(-2)


class _Half(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, matrix: Any) -> None:
        super().__init__()
        self.register_buffer("values", matrix.half().contiguous())

    def rows(self, ids: Any) -> Any:
        return torch.nn.functional.embedding(ids, self.values).float()

    def times(self, inputs: Any) -> Any:
        return (inputs.half() @ self.values.T).float()


class _Q8(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, matrix: Any) -> None:
        super().__init__()
        blocks = matrix.unflatten(-1, (-1, BLOCK))
        scales = blocks.abs().amax(-1) / _LARGEST
        integers = (blocks / scales.clamp(min=1e-30).unsqueeze(-1)).round()
        self.register_buffer("values", integers.to(torch.int8).reshape(matrix.shape))
        self.register_buffer("scales", scales.half())

    def rows(self, ids: Any) -> Any:
        look_up = torch.nn.functional.embedding
        return _widened(look_up(ids, self.values), look_up(ids, self.scales))

    def times(self, inputs: Any) -> Any:
        if len(inputs) > 1:
            return inputs @ _widened(self.values, self.scales).T
        # For one token, a widened copy of the matrix would cost more than the product.
        blocks = self.values.unflatten(-1, (-1, BLOCK)).float()
        sums = (blocks * inputs.unflatten(-1, (-1, BLOCK))).sum(-1)
        return (sums * self.scales.float()).sum(-1).unsqueeze(0)


class _Linear(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, matrix: Any, bias: Any) -> None:
        super().__init__()
        self.matrix = matrix
        self.bias = bias

    def forward(self, inputs: Any) -> Any:
        outputs = self.matrix.times(inputs.flatten(0, -2)).unflatten(0, inputs.shape[:-1])
        if self.bias is None:
            return outputs
        return outputs + self.bias


class _Embedding(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, matrix: Any, scale: float) -> None:
        super().__init__()
        self.matrix = matrix
        self._scale = scale

    def forward(self, ids: Any) -> Any:
        return self.matrix.rows(ids) * self._scale


def narrow(model: Any, precision: str) -> None:
    """In place. Norms, biases and a table of positions stay in f32, as in llama.cpp."""
    if precision == "f32":
        return
    made: dict[int, Any] = {}  # so that tied weights stay one

    def matrix_of(weight: Any, *, is_transposed: bool = False) -> Any:
        values = weight.T if is_transposed else weight
        kind = _Q8 if precision == "q8_0" and not values.shape[1] % BLOCK else _Half
        if id(weight) not in made:
            made[id(weight)] = kind(values.detach())
        return made[id(weight)]

    embedding = model.get_input_embeddings()
    for name, module in list(model.named_modules()):
        if module is embedding:
            scale = float(getattr(module, "embed_scale", 1))  # Gemma's
            model.set_submodule(name, _Embedding(matrix_of(module.weight), scale))
        elif isinstance(module, torch.nn.Linear | Conv1D):
            matrix = matrix_of(module.weight, is_transposed=isinstance(module, Conv1D))
            model.set_submodule(name, _Linear(matrix, module.bias))
