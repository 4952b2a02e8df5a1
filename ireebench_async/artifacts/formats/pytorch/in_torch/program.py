"""A `.pt2`: a program from `torch.export`, with its example inputs."""

import json
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .failures import Refusal, explain
from .loaded import Input, Loaded

_HOW_TO_SAVE = "Save it with torch.export.save(torch.export.export(model, inputs), PATH)"
_TYPE_IN_TREE = re.compile(r'"type": "(?P<name>[\w.]+)"')
_SYMBOL = re.compile(r"[su]\d+")
_IMAGE_AXES = {2: "height", 3: "width"}


class _Flat(torch.nn.Module):  # type: ignore[misc]
    """Puts tensors into the program's own nest of arguments, and takes them out of its result."""

    def __init__(self, module: Any, leaves: list[Any], nest: Any) -> None:
        super().__init__()
        self.module = module
        self._nest = nest
        self._is_tensor = [isinstance(leaf, torch.Tensor) for leaf in leaves]
        self._fixed = [leaf for leaf in leaves if not isinstance(leaf, torch.Tensor)]

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        given = iter(tensors)
        fixed = iter(self._fixed)
        leaves = [next(given if is_tensor else fixed) for is_tensor in self._is_tensor]
        args, kwargs = pytree.tree_unflatten(leaves, self._nest)
        results = pytree.tree_leaves(self.module(*args, **kwargs))
        return tuple(each for each in results if isinstance(each, torch.Tensor))


def _manifest(path: str) -> dict[str, Any]:
    if not zipfile.is_zipfile(path):
        raise Refusal(f"it is not a whole .pt2 archive. {_HOW_TO_SAVE}")
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        for name in names:
            if name.endswith(("models/model.json", "serialized_exported_program.json")):
                return dict(json.loads(archive.read(name)))
    if any("aotinductor" in name for name in names):
        raise Refusal(f"it holds AOTInductor's machine code, and no graph. {_HOW_TO_SAVE}")
    raise Refusal(f"it holds no exported program. {_HOW_TO_SAVE}")


def _stand_in_for_result_types(manifest: dict[str, Any]) -> None:
    """A result may be of a class that only its author has imported. Only its tensors count."""
    calls = manifest.get("graph_module", {}).get("module_call_graph") or [{}]
    result_tree = (calls[0].get("signature") or {}).get("out_spec", "")
    for name in _TYPE_IN_TREE.findall(result_tree):
        if name in pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE:
            continue
        stand_in = type("Result", (list,), {})
        pytree.register_pytree_node(
            stand_in,
            lambda result: (list(result), None),
            lambda items, _: list(items),
            serialized_type_name=name,
        )


def _read(path: str) -> Any:
    manifest = _manifest(path)
    _stand_in_for_result_types(manifest)
    try:
        return torch.export.load(path)
    except Exception as error:
        writer = manifest.get("torch_version", "another version")
        advice = "Give the environment that wrote it with --torch-python"
        raise Refusal(
            f"torch {torch.__version__} cannot load what torch {writer} wrote: "
            f"{explain(error)}. {advice}"
        ) from error


def _arguments(program: Any) -> list[tuple[str, Any]]:
    """Each leaf's name, and what the graph knows of its value."""
    nodes = {node.name: node for node in program.graph.nodes if node.op == "placeholder"}
    arguments = []
    for spec in program.graph_signature.input_specs:
        if spec.kind.name != "USER_INPUT":
            continue
        if hasattr(spec.arg, "value"):  # a constant
            arguments.append((spec.arg.name, spec.arg.value))
        else:
            arguments.append((spec.arg.name, nodes[spec.arg.name].meta["val"]))
    return arguments


def _hint(size: Any) -> Any:
    """The number that a symbolic one had in the export."""
    if isinstance(size, torch.SymInt):
        return size.node.hint or 2
    return size


def _made_up(known: Any) -> Any:
    if isinstance(known, torch.Tensor):
        return torch.zeros([_hint(size) for size in known.shape], dtype=known.dtype)
    return _hint(known)


def _symbolic_axes(tensors: dict[str, Any]) -> Iterator[tuple[str, Any, int, str]]:
    for name, tensor in tensors.items():
        for axis, size in enumerate(tensor.shape):
            if _SYMBOL.search(str(size)):
                yield name, tensor, axis, str(size)


def _usual_name(tensor: Any, axis: int) -> str | None:
    if axis == 0:
        return "batch_size"
    if tensor.dim() == 4:
        return _IMAGE_AXES.get(axis)
    if tensor.dim() == 2 and not tensor.is_floating_point():
        return "sequence_length"
    return None


def _dimension_names(tensors: dict[str, Any]) -> dict[str, str]:
    """By their expressions. A saved program has lost its author's names, and has such as s27."""
    axes = list(_symbolic_axes(tensors))
    names: dict[str, str] = {}
    for name, tensor, axis, expression in axes:
        if _SYMBOL.fullmatch(expression) and expression not in names:
            usual = _usual_name(tensor, axis)
            if not usual or usual in names.values():
                usual = f"{name}_{axis}"
            names[expression] = usual
    for name, _, axis, expression in axes:
        if set(_SYMBOL.findall(expression)) <= names.keys():
            names.setdefault(expression, _SYMBOL.sub(lambda found: names[found[0]], expression))
        else:
            names.setdefault(expression, f"{name}_{axis}")
    return names


def _is_worth_feeding(name: str, example: Any) -> bool:
    """Zeros would hide wrong weights from the check, and `torch.empty` leaves NaN."""
    if not example.is_floating_point() or "mask" in name.lower():
        return True
    return bool(example.any() and not example.isnan().any())


def _refuse_other_devices(program: Any, arguments: list[tuple[str, Any]]) -> None:
    for value in (*program.state_dict.values(), *(known for _, known in arguments)):
        if isinstance(value, torch.Tensor) and value.device.type != "cpu":
            raise Refusal(f"it was exported on {value.device}. Export it on the CPU")


def load(path: str, *, is_for_export: bool) -> Loaded:
    program = _read(path)
    arguments = _arguments(program)
    _refuse_other_devices(program, arguments)
    has_examples = program.example_inputs is not None
    leaves = [_made_up(known) for _, known in arguments]
    if has_examples:
        args, kwargs = program.example_inputs
        keywords = pytree.tree_unflatten(leaves, program.call_spec.in_spec)[1]
        leaves = pytree.tree_leaves((args, {name: kwargs[name] for name in keywords}))

    tensors = {name: known for name, known in arguments if isinstance(known, torch.Tensor)}
    names = _dimension_names(tensors)
    inputs = []
    notes = []
    for (name, known), leaf in zip(arguments, leaves, strict=True):
        if not isinstance(leaf, torch.Tensor):
            if leaf is not None:
                notes.append(f"{name} is {leaf!r}, as in the export")
            continue
        shape = [names.get(str(size)) or int(size) for size in known.shape]
        is_meant = has_examples and _is_worth_feeding(name, leaf)
        if has_examples and not is_meant:
            notes.append(f"The example of {name} is all zeros or holds NaN, so it is seeded")
        inputs.append(Input(name, shape, leaf.detach().contiguous(), is_example_meant=is_meant))

    module = program.module()
    if is_for_export and hasattr(module, "_guards_fn"):  # they have had their say in a real call
        module = program.module(check_guards=False)
    return Loaded(_Flat(module, leaves, program.call_spec.in_spec), inputs, notes=notes)
