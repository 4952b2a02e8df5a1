"""Tiny PyTorch models, made from code and from configs. torch is imported only when one is."""

import functools
import importlib.util
import io
import json
from pathlib import Path

import numpy as np
import pytest


def need_torch():
    """`./test.sh` installs it."""
    if not importlib.util.find_spec("torch"):
        pytest.skip("the torch extra is not installed")


def program_bytes(function, *args, kwargs=None, dynamic_shapes=None):
    import torch

    module = function
    if not isinstance(function, torch.nn.Module):
        module = type("Model", (torch.nn.Module,), {"forward": staticmethod(function)})()
    program = torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes)
    buffer = io.BytesIO()
    torch.export.save(program, buffer)
    return buffer.getvalue()


def save_program(name, function, *args, **options):
    path = Path(f"{name}.pt2").absolute()
    path.write_bytes(program_bytes(function, *args, **options))
    return path


@functools.cache
def _multiplying_program(factor):
    import torch

    return program_bytes(lambda x: x * factor, torch.ones(4))


def write_multiplying_program(path, factor):
    need_torch()
    path.write_bytes(_multiplying_program(factor))


def write_multiplying_transformer(config, factor):
    """With no layers, each token gives the weights of the last norm: `factor` times 1 2 3 4."""
    need_torch()
    from safetensors.numpy import save_file

    settings = {"model_type": "llama", "architectures": ["LlamaModel"], "rms_norm_eps": 0.0}
    sizes = {"vocab_size": 8, "hidden_size": 4, "num_hidden_layers": 0, "num_attention_heads": 1}
    config.write_text(json.dumps(settings | sizes))
    rows = np.exp2(np.arange(8, dtype=np.float32))[:, None]  # IREE folds a table of ones wrongly
    weights = {
        "embed_tokens.weight": np.ones((8, 4), np.float32) * rows,
        "norm.weight": np.arange(1, 5, dtype=np.float32) * factor,
    }
    save_file(weights, config.with_name("model.safetensors"))


_LAYERS = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
}
_TOKENS = {"vocab_size": 40, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
_TEXT = _LAYERS | _TOKENS
_IMAGE = _LAYERS | {"image_size": 16, "patch_size": 8}
_TWO_STACKS = _TOKENS | {
    "d_model": 16,
    "decoder_start_token_id": 1,
    **{f"{stack}_layers": 1 for stack in ("encoder", "decoder")},
    **{f"{stack}_attention_heads": 2 for stack in ("encoder", "decoder")},
    **{f"{stack}_ffn_dim": 16 for stack in ("encoder", "decoder")},
}
_SHORT_WINDOWS = {"max_source_positions": 10, "max_target_positions": 12}
CONFIGS = {
    "BertModel": _TEXT | {"max_position_embeddings": 20},
    "BertForMultipleChoice": _TEXT,
    "LlamaForCausalLM": _TEXT | {"num_key_value_heads": 1},
    "BartForSequenceClassification": _TWO_STACKS,
    "T5ForConditionalGeneration": _TOKENS | {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1},
    "ViTForImageClassification": _IMAGE,
    "CLIPModel": {"text_config": _TEXT, "vision_config": _IMAGE, "projection_dim": 8},
    "WhisperForConditionalGeneration": _TWO_STACKS | _SHORT_WINDOWS,
    "Wav2Vec2ForCTC": _TEXT | {"conv_dim": [8] * 7, "num_conv_pos_embedding_groups": 2},
}


def save_transformer(architecture, folder=None, **options):
    need_torch()
    import torch
    import transformers

    model_class = getattr(transformers, architecture)
    torch.manual_seed(0)
    folder = Path(folder or architecture).absolute()
    model = model_class(model_class.config_class(**CONFIGS[architecture]))
    model.save_pretrained(folder, **options)
    return folder


_DECODER = {
    "vocab_size": 96,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 64,
    "initializer_range": 0.2,  # with the usual, attention is even, and hides a wrong rotation
    "bos_token_id": 1,
    "eos_token_id": 2,
}
_GROUPED = _DECODER | {"num_key_value_heads": 2, "intermediate_size": 96}
_GEMMA = _GROUPED | {"head_dim": 32}
_LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 10000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}
DECODERS = {
    "llama": _GROUPED | {"tie_word_embeddings": True, "rope_parameters": _LLAMA3_ROPE},
    "mistral": _GROUPED | {"sliding_window": 9},
    "qwen2": _GROUPED,
    "qwen3": _GROUPED | {"head_dim": 32},
    "gemma": _GEMMA,
    "gemma2": _GEMMA
    | {"sliding_window": 5, "query_pre_attn_scalar": 32, "attn_logit_softcapping": 3.0},
    "gemma3_text": _GEMMA
    | {"sliding_window": 5, "query_pre_attn_scalar": 32, "num_hidden_layers": 6},
    "gpt2": _DECODER,
}


def save_decoder(family, folder=None, **changes):
    need_torch()
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **DECODERS[family] | changes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.ndim == 1:  # biases and norms start as what changes nothing
                parameter += 0.2 * torch.randn_like(parameter)
    folder = Path(folder or family).absolute()
    model.save_pretrained(folder)
    return folder


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
