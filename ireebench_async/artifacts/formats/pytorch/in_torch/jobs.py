"""The jobs. `path` is a .pt2, or the config.json in a transformers model's folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from . import program, routes, tensors
from .failures import Refusal
from .loaded import Input, Loaded


def _is_program(path: str) -> bool:
    return path.endswith(".pt2")


def module_for(path: str, names: Sequence[str], *, is_for_export: bool = False) -> Any:
    """It takes the tensors of these names, in this order, and gives a tuple of tensors."""
    if _is_program(path):
        return program.load(path, is_for_export=is_for_export).module
    from . import pretrained  # a .pt2 needs no transformers

    return pretrained.load_for(Path(path).parent, names, is_for_export=is_for_export)


def _load(path: str) -> Loaded:
    if _is_program(path):
        return program.load(path, is_for_export=False)
    from . import pretrained

    return pretrained.load(Path(path).parent)


def _call_without_effects(loaded: Loaded) -> Sequence[Any]:
    """A model that changes its state would give each call other work, and another answer."""
    inputs = [example.clone() for example in loaded.examples]
    state = dict(loaded.module.named_buffers())
    state |= {each.name: tensor for each, tensor in zip(loaded.inputs, inputs, strict=True)}
    versions = {name: tensor._version for name, tensor in state.items()}
    outputs: Sequence[Any] = loaded.module(*inputs)
    for name, tensor in state.items():
        if tensor._version != versions[name]:
            raise Refusal(
                f"each call changes {name.removeprefix('module.')} in place. "
                "Export it after model.eval(), and with no state that it updates"
            )
    return outputs


def _described(position: int, wanted: Input) -> dict[str, object]:
    example = None
    if wanted.is_example_meant:
        example = tensors.write(wanted.example, f"example{position}.bin")
    return {
        "name": wanted.name,
        "dtype": tensors.type_name(wanted.example),
        "shape": wanted.shape,
        "usual_shape": list(wanted.example.shape),
        "example": example,
        "constant": wanted.constant,
        "tokens": wanted.tokens,
    }


@torch.no_grad()  # type: ignore[untyped-decorator]
def describe(path: str) -> dict[str, object]:
    loaded = _load(path)
    random_state = torch.get_rng_state()
    outputs = _call_without_effects(loaded)
    if not outputs:
        raise Refusal("it gives no tensor")
    again = outputs
    if not torch.equal(random_state, torch.get_rng_state()):
        again = loaded.module(*loaded.examples)
    names = loaded.output_names or [""] * len(outputs)
    return {
        "inputs": [_described(at, each) for at, each in enumerate(loaded.inputs)],
        "outputs": [
            {
                "name": name,
                "dtype": tensors.type_name(output),
                "shape": list(output.shape),
                "is_random": not tensors.are_same(output, other),
            }
            for name, output, other in zip(names, outputs, again, strict=True)
        ],
        "notes": loaded.notes,
    }


@torch.no_grad()  # type: ignore[untyped-decorator]
def run(path: str, names: list[str], specs: list[str]) -> list[dict[str, object]]:
    outputs = module_for(path, names)(*map(tensors.read, specs))
    return [tensors.write(output, f"{at}.bin") for at, output in enumerate(outputs)]


@torch.no_grad()  # type: ignore[untyped-decorator]
def export(path: str, route: str, names: list[str], specs: list[str] | None) -> None:
    """For the shapes of `specs` alone. Without them, a .pt2 keeps its dynamic dimensions."""
    if specs is not None:
        module = module_for(path, names, is_for_export=True)
        routes.export(route, module, list(map(tensors.read, specs)), [])
        return
    loaded = program.load(path, is_for_export=True)
    shapes = [each.shape for each in loaded.inputs]
    dynamic = [[axis for axis, dim in enumerate(shape) if isinstance(dim, str)] for shape in shapes]
    routes.export(route, loaded.module, loaded.examples, dynamic)


# Language models. Their modules need transformers, which a .pt2 does not.


@torch.no_grad()  # type: ignore[untyped-decorator]
def export_decoder(**arguments: Any) -> dict[str, int]:
    from . import decoder

    return decoder.export(**arguments)


@torch.no_grad()  # type: ignore[untyped-decorator]
def decoder_answers(**arguments: Any) -> list[list[int]]:
    from . import decoder

    return decoder.answers(**arguments)


@torch.no_grad()  # type: ignore[untyped-decorator]
def write_gguf(**arguments: Any) -> None:
    from . import decoder_gguf

    decoder_gguf.write(**arguments)
