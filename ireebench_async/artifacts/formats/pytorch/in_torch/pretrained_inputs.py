"""What a transformers model is likely to take, by its signature, its config and its processor."""

import inspect
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from .failures import Refusal
from .loaded import Input

_BATCH = "batch_size"
_TEXT_LENGTH = 32
_IMAGE_SIZE = 224
_SAMPLE_RATE = 16_000
_FRAMES = 100  # of a spectrogram: one second, at the usual hop
_FRAMES_PER_POSITION = 2  # an encoder with a fixed window halves its frames
_NO_TOKEN = -1
_FEATURE_SIZES = ("num_mel_bins", "feature_projection_input_dim", "input_feat_per_channel")
Settings = dict[str, Any]


def read_settings(path: Path) -> Settings:
    try:
        settings = json.loads(path.read_bytes())
    except ValueError as error:
        raise Refusal(f"its {path.name} is not JSON: {error}") from None
    if not isinstance(settings, dict):
        raise Refusal(f"its {path.name} holds no settings")
    return settings


def _part(config: Settings, *names: str) -> Settings:
    """A model of two towers has a config for each. Their settings win over the whole's."""
    for name in names:
        if isinstance(config.get(name), dict):
            return {**config, **config[name]}
    return config


def _processor(folder: Path) -> Settings:
    settings: Settings = {}
    for name in ("processor_config.json", "preprocessor_config.json"):
        if (folder / name).exists():
            settings |= read_settings(folder / name)
    return _part(_part(settings, "feature_extractor"), "image_processor")


def _floats(name: str, shape: list[int | str], **sizes: int) -> Input:
    example = torch.rand([sizes.get(dim, 1) if isinstance(dim, str) else dim for dim in shape])
    return Input(name, shape, example)


def _special_ids(config: Settings) -> list[int]:
    ids: list[Any] = []
    for key, value in config.items():
        if key.endswith(("_token_id", "_token_index")):
            ids += value if isinstance(value, list) else [value]
    return sorted({each for each in ids if isinstance(each, int)})


def _tokens(name: str, length_name: str, config: Settings) -> Input:
    """Ordinary tokens, which end as a tokenizer's do: classifiers look for that end."""
    vocabulary = config.get("vocab_size") or 2
    if name.startswith("decoder"):
        vocabulary = config.get("decoder_vocab_size") or vocabulary
    end = config.get("eos_token_id")
    if not isinstance(end, int) or end >= vocabulary or end == config.get("pad_token_id"):
        end = _NO_TOKEN
    special = _special_ids(config)
    # Some count positions from just past the padding token.
    longest = (config.get("max_position_embeddings") or config.get("max_target_positions") or 0) - 2
    length = _TEXT_LENGTH
    if longest > 0:
        length = min(length, longest)
    ordinary = next((each for each in range(vocabulary) if each not in special), 0)
    example = torch.full((1, length), ordinary)
    if end != _NO_TOKEN:
        example[:, -1] = end
    return Input(name, [_BATCH, length_name], example, tokens=[vocabulary, end, *special])


def _beside(ids: Input, name: str, value: int) -> Input:
    return Input(name, ids.shape, torch.full_like(ids.example, value), constant=value)


def _text(config: Settings, parameters: set[str]) -> Iterator[list[Input]]:
    config = _part(config, "text_config", "encoder")
    ids = _tokens("input_ids", "sequence_length", config)
    inputs = [ids]
    if "attention_mask" in parameters:
        inputs.append(_beside(ids, "attention_mask", 1))
    if "token_type_ids" in parameters and (config.get("type_vocab_size") or 0) > 1:
        inputs.append(_beside(ids, "token_type_ids", 0))
    yield inputs


def _height_and_width(size: Any) -> tuple[int, int] | None:
    """From any of the ways in which configs and processors write a size."""
    if isinstance(size, dict) and size.get("height") and size.get("width"):
        return size["height"], size["width"]
    if isinstance(size, dict):
        size = size.get("shortest_edge") or size.get("longest_edge")
    if isinstance(size, list | tuple) and len(size) >= 2:
        return size[-2], size[-1]
    if isinstance(size, int):
        return size, size
    return None


def trained_image_size(config: Any) -> tuple[int, int] | None:
    return _height_and_width(_part(config.to_dict(), "vision_config", "encoder").get("image_size"))


def _images(config: Settings, processor: Settings) -> Iterator[list[Input]]:
    config = _part(config, "vision_config", "encoder")
    written = [
        processor.get("do_center_crop", True) and processor.get("crop_size"),
        processor.get("size"),
        config.get("image_size"),
        (config.get("pretrained_cfg") or {}).get("input_size"),
        _IMAGE_SIZE,
    ]
    sizes = [_height_and_width(size) for size in written if size]
    frames = [config["num_frames"]] if config.get("num_frames") else []
    shape = [_BATCH, *frames, config.get("num_channels") or 3, "height", "width"]
    for height, width in dict.fromkeys(filter(None, sizes)):
        yield [_floats("pixel_values", shape, height=height, width=width)]


def _waveforms(config: Settings, processor: Settings) -> Iterator[list[Input]]:
    config = _part(config, "audio_config", "encoder")
    if config.get("num_mel_bins") and config.get("max_length"):  # a spectrogram, despite its name
        yield [_floats("input_values", [_BATCH, config["max_length"], config["num_mel_bins"]])]
    second = processor.get("sampling_rate") or config.get("sampling_rate") or _SAMPLE_RATE
    yield [_floats("input_values", [_BATCH, "samples"], samples=second)]
    channels = config.get("audio_channels") or 1
    yield [_floats("input_values", [_BATCH, channels, "samples"], samples=second)]


def _spectrograms(config: Settings, processor: Settings) -> Iterator[list[Input]]:
    config = _part(config, "audio_config", "encoder")
    if config.get("num_mel_bins") and config.get("max_source_positions"):
        window = config["max_source_positions"] * _FRAMES_PER_POSITION
        yield [_floats("input_features", [_BATCH, config["num_mel_bins"], window])]
    sizes = [*map(config.get, _FEATURE_SIZES), processor.get("feature_size")]
    for size in dict.fromkeys(filter(None, sizes)):
        yield [_floats("input_features", [_BATCH, "frames", size], frames=_FRAMES)]


_NOT_TEXT = {"pixel_values": _images, "input_values": _waveforms, "input_features": _spectrograms}


def _parameters(model: Any) -> set[str]:
    return set(inspect.signature(model.forward).parameters)


def main_inputs(model: Any) -> list[str]:
    """One for each kind of data that it takes."""
    return [name for name in ("input_ids", *_NOT_TEXT) if name in _parameters(model)]


def candidates(model: Any, folder: Path) -> Iterator[list[Input]]:
    """The likeliest first: every kind of data that it takes, and then each kind alone."""
    config = model.config.to_dict()
    processor = _processor(folder)
    parameters = _parameters(model)
    choices = {"input_ids": list(_text(config, parameters))}
    choices |= {name: list(ways(config, processor)) for name, ways in _NOT_TEXT.items()}
    for_decoder = []
    if "decoder_input_ids" in parameters:
        decoder = _part(config, "decoder", "text_config")
        for_decoder = [_tokens("decoder_input_ids", "decoder_sequence_length", decoder)]

    kinds = main_inputs(model)
    main_first = sorted(kinds, key=lambda name: name != model.main_input_name)
    for together in dict.fromkeys([tuple(kinds), *((name,) for name in main_first)]):
        for parts in itertools.product(*(choices[name] for name in together)):
            if parts:
                yield [*itertools.chain(*parts), *for_decoder]
