"""A folder of a transformers model: the library's own class, with the folder's weights."""

import inspect
import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from . import pretrained_inputs
from .failures import Refusal, explain
from .loaded import Input, Loaded

_OWN_CODE = (
    "it needs the code in its own repository, which is never run. "
    "Export it yourself, as .pt2 or .onnx"
)
_MOST_MISSING = 0.25  # of the weights' values. A pooler is less, and another model's file more
_MOST_NAMES = 3
_HAS_A_CHOICE_OF_EXPERTS = hasattr(transformers.PreTrainedModel, "set_experts_implementation")


def _named_tensors(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _named_tensors(f"{name}.{key}".lstrip("."), item)
    elif isinstance(value, list | tuple):
        yield from _named_tensors(name, dict(enumerate(value)))


class _Flat(torch.nn.Module):  # type: ignore[misc]
    """One pass over all positions, with no key-value cache."""

    def __init__(self, model: Any, names: Sequence[str]) -> None:
        super().__init__()
        self.model = model
        self._names = names
        self._parameters_of_forward = set(inspect.signature(model.forward).parameters)
        self._trained_size = pretrained_inputs.trained_image_size(model.config)
        self.eval()

    def named_results(self, *tensors: Any) -> dict[str, Any]:
        arguments = dict(zip(self._names, tensors, strict=True))
        options = {"use_cache": False, "return_dict": True}
        image = arguments.get("pixel_values")
        if image is not None and self._trained_size not in (None, tuple(image.shape[-2:])):
            options["interpolate_pos_encoding"] = True
        arguments |= {key: options[key] for key in options.keys() & self._parameters_of_forward}
        return dict(_named_tensors("", self.model(**arguments)))

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        return tuple(self.named_results(*tensors).values())


def _model_class(settings: dict[str, Any]) -> Any:
    model_type = settings.get("model_type")
    names = settings.get("architectures") or []
    is_known = model_type in transformers.CONFIG_MAPPING
    if names:
        is_known = is_known and hasattr(transformers, names[0])
    if "architecture" in settings and "pretrained_cfg" in settings:  # as timm writes it
        return transformers.TimmWrapperForImageClassification
    if not is_known and settings.get("auto_map"):
        raise Refusal(_OWN_CODE)
    if not model_type:
        raise Refusal("its config.json has no model_type, so it is no transformers model")
    if not is_known:
        wanted = next(iter(names), model_type)
        raise Refusal(
            f"transformers {transformers.__version__} has no architecture {wanted}. "
            "Try a later one with --torch-python, or export it yourself, as .pt2 or .onnx"
        )
    if not names:
        return transformers.AutoModel
    found = getattr(transformers, names[0])
    if not hasattr(found, "main_input_name"):
        raise Refusal(f"its architecture {names[0]} is no model that can be called")
    return found


def _config_from(settings: dict[str, Any]) -> Any:
    # A config could otherwise name a pickle to load.
    harmless = {key: value for key, value in settings.items() if key != "transformers_weights"}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(harmless))
        return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)


def _with_weights(
    folder: Path, model_class: Any, settings: dict[str, Any], attention: str
) -> tuple[Any, dict[str, Any]]:
    options = {}
    if attention == "eager" and _HAS_A_CHOICE_OF_EXPERTS:
        options["experts_implementation"] = "batched_mm"  # the others branch on values
    torch.manual_seed(0)  # so that weights that the file lacks are the same in every process
    model, report = model_class.from_pretrained(
        folder,
        config=_config_from(settings),
        generation_config=transformers.GenerationConfig(),  # nothing is generated
        dtype=torch.float32,
        attn_implementation=attention,  # or its config could name kernels to fetch from the hub
        trust_remote_code=False,
        weights_only=True,
        local_files_only=True,
        output_loading_info=True,
        **options,
    )
    return model.eval(), report


def _lacks_its_head(model: Any, lacking: set[int]) -> bool:
    """Embedding models often keep the config of the masked language model that they began as."""
    head = set(map(id, model.parameters())) - set(map(id, model.base_model.parameters()))
    return bool(head) and head <= lacking


def _notes_on_missing(model: Any, lacking: set[int], has_own_code: bool) -> Iterator[str]:
    weights = dict(model.named_parameters())
    missing = sorted(name for name, weight in weights.items() if id(weight) in lacking)
    if not missing:
        return
    if has_own_code:
        raise Refusal(_OWN_CODE)
    shown = ", ".join(missing[:_MOST_NAMES])
    if len(missing) > _MOST_NAMES:
        shown += f" and {len(missing) - _MOST_NAMES} more"
    missing_values = sum(weights[name].numel() for name in missing)
    if missing_values > _MOST_MISSING * sum(each.numel() for each in weights.values()):
        raise Refusal(f"its weights are not those of {type(model).__name__}: they lack {shown}")
    yield f"Not among its weights, and so seeded: {shown}"


def _load_model(folder: Path, *, is_for_export: bool) -> tuple[Any, list[str]]:
    settings = pretrained_inputs.read_settings(folder / "config.json")
    if quantization := settings.get("quantization_config"):
        method = quantization.get("quant_method", "a library of its own")
        raise Refusal(f"it is quantized by {method}, which cannot be exported. Use the original")
    model_class = _model_class(settings)
    # The fused attention is what PyTorch's users get, and the plain one is what exports best.
    attention = "eager"
    if not is_for_export and getattr(model_class, "_supports_sdpa", False):
        attention = "sdpa"
    try:
        model, report = _with_weights(folder, model_class, settings, attention)
    except ValueError:  # one of its parts has no fused attention
        if attention == "eager":
            raise
        model, report = _with_weights(folder, model_class, settings, "eager")
    has_own_code = bool(settings.get("auto_map"))
    missing = set(report["missing_keys"])
    lacking = {id(weight) for name, weight in model.named_parameters() if name in missing}
    notes = []
    if _lacks_its_head(model, lacking) and not has_own_code:
        notes.append(f"Its weights lack the head of {type(model).__name__}, so it has none here")
        model = model.base_model
    notes += _notes_on_missing(model, lacking, has_own_code)
    if has_own_code:
        notes.append(f"This is transformers' {type(model).__name__}, not its repository's code")
    stored_type = settings.get("dtype") or settings.get("torch_dtype")
    if stored_type not in (None, "float32"):
        notes.append(f"It is stored as {stored_type}, and runs as float32")
    return model, notes


def load_for(folder: Path, names: Sequence[str], *, is_for_export: bool) -> Any:
    """The module that takes the inputs of these names."""
    model, _ = _load_model(folder, is_for_export=is_for_export)
    return _Flat(model, names)


def load(folder: Path) -> Loaded:
    """With the first of its likely sets of inputs that it takes."""
    model, notes = _load_model(folder, is_for_export=False)
    first_failure: tuple[list[Input], Exception] | None = None
    for inputs in pretrained_inputs.candidates(model, folder):
        names = [each.name for each in inputs]
        module = _Flat(model, names)
        try:
            results = module.named_results(*(each.example for each in inputs))
        except Exception as error:
            first_failure = first_failure or (inputs, error)
            continue
        left_out = [name for name in pretrained_inputs.main_inputs(model) if name not in names]
        if left_out:
            notes.append(f"It is timed without {' and '.join(left_out)}")
        return Loaded(module, inputs, list(results), notes)

    advice = "Export it yourself with its inputs, as .pt2"
    if not first_failure:
        raise Refusal(f"no value for its input {model.main_input_name} can be made. {advice}")
    inputs, failure = first_failure
    tried = ", ".join(each.name for each in inputs)
    problem = f"{type(model).__name__} does not run on {tried} alone: {explain(failure)}"
    raise Refusal(f"{problem}. {advice}") from failure


def load_decoder(folder: Path, attention: str) -> Any:
    """With its head, whichever class it was saved from."""
    settings = pretrained_inputs.read_settings(folder / "config.json")
    model, report = _with_weights(folder, transformers.AutoModelForCausalLM, settings, attention)
    if missing := sorted(report["missing_keys"]):
        raise Refusal(f"its files lack {len(missing)} of a decoder's weights, such as {missing[0]}")
    return model
