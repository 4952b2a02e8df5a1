"""The same weights as a GGUF file, for llama.cpp.

Its vocabulary spells token N as <N>, so that llama.cpp's programs can be given exact ids.
"""

from collections.abc import Iterator
from typing import Any

import gguf
import torch

from . import decoder, decoder_steps, decoder_weights
from .failures import Refusal

_ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "gemma": gguf.MODEL_ARCH.GEMMA,
    "gemma2": gguf.MODEL_ARCH.GEMMA2,
    "gemma3_text": gguf.MODEL_ARCH.GEMMA3,
    "gpt2": gguf.MODEL_ARCH.GPT2,
}
_TYPES = {
    "f32": (gguf.GGMLQuantizationType.F32, gguf.LlamaFileType.ALL_F32),
    "f16": (gguf.GGMLQuantizationType.F16, gguf.LlamaFileType.MOSTLY_F16),
    "q8_0": (gguf.GGMLQuantizationType.Q8_0, gguf.LlamaFileType.MOSTLY_Q8_0),
}


def _rope(config: Any) -> dict[str, Any]:
    """Gemma 3 has one for each kind of layer."""
    parameters: dict[str, Any] = config.rope_parameters
    return dict(parameters.get("full_attention", parameters))


def _add_settings(writer: Any, config: Any) -> None:
    layers, _, key_heads, size = decoder_steps.row_shape(config)
    writer.add_block_count(layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(key_heads)
    if config.model_type == "gpt2":
        writer.add_feed_forward_length(config.n_inner or 4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
        return
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_key_length(size)
    writer.add_value_length(size)
    writer.add_rope_dimension_count(size)
    writer.add_rope_freq_base(_rope(config)["rope_theta"])
    if config.model_type in ("gemma2", "gemma3_text"):
        writer.add_sliding_window(config.sliding_window)
    if config.model_type == "gemma2":
        writer.add_attn_logit_softcapping(config.attn_logit_softcapping)
        writer.add_final_logit_softcapping(config.final_logit_softcapping)


def _add_vocabulary(writer: Any, size: int) -> None:
    writer.add_tokenizer_model("llama")
    writer.add_token_list([f"<{number}>" for number in range(size)])
    writer.add_token_types([gguf.TokenType.USER_DEFINED] * size)
    writer.add_add_bos_token(False)
    writer.add_add_space_prefix(False)


def _rope_factors(model: Any, architecture: Any) -> Any:
    """What llama.cpp divides each frequency by. None if they are the plain ones."""
    config = model.config
    kind = "default" if config.model_type == "gpt2" else _rope(config).get("rope_type", "default")
    if kind == "default":
        return None
    if architecture != gguf.MODEL_ARCH.LLAMA or kind not in ("llama3", "linear"):
        raise Refusal(f"its RoPE scaling ({kind}) is not written. Give your own file with --gguf")
    scaled = model.base_model.rotary_emb.inv_freq
    return _rope(config)["rope_theta"] ** -(torch.arange(len(scaled)) / len(scaled)) / scaled


def _with_pairs_together(tensor: Any, heads: int) -> Any:
    """transformers rotates a head's halves against each other, and llama.cpp's Llama neighbours."""
    return tensor.unflatten(0, (heads, 2, -1)).transpose(1, 2).reshape(tensor.shape)


def _tensors(model: Any, architecture: Any) -> Iterator[tuple[str, Any]]:
    config = model.config
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    heads = {"attn_q": config.num_attention_heads, "attn_k": decoder_steps.row_shape(config)[2]}
    for own_name, tensor in model.named_parameters():  # which has tied ones once
        name = names.get_name(own_name, try_suffixes=(".weight", ".bias"))
        if not name:
            raise Refusal(f"llama.cpp has no place for its tensor {own_name}")
        role = name.split(".")[-2]
        if architecture == gguf.MODEL_ARCH.LLAMA and role in heads:
            tensor = _with_pairs_together(tensor, heads[role])
        elif config.model_type == "gpt2" and name.startswith("blk") and tensor.ndim == 2:
            tensor = tensor.T
        elif config.model_type.startswith("gemma") and role.endswith("norm"):
            tensor = tensor + 1
        yield name, tensor
    factors = _rope_factors(model, architecture)
    if factors is not None:
        yield "rope_freqs.weight", factors


def write(path: str, weights: str) -> None:
    model = decoder.load(path, "eager")
    architecture = _ARCHITECTURES[model.config.model_type]
    matrix_type, file_type = _TYPES[weights]
    writer = gguf.GGUFWriter("model.gguf", gguf.MODEL_ARCH_NAMES[architecture], use_temp_file=True)
    writer.add_file_type(file_type)
    _add_settings(writer, model.config)
    _add_vocabulary(writer, model.config.vocab_size)
    for name, tensor in _tensors(model, architecture):
        own_type = matrix_type
        if tensor.ndim < 2 or name.startswith("position_embd"):
            own_type = _TYPES["f32"][0]
        elif weights == "q8_0" and tensor.shape[1] % decoder_weights.BLOCK:
            own_type = _TYPES["f16"][0]
        data = gguf.quantize(tensor.contiguous().numpy(), own_type)
        writer.add_tensor(name, data, raw_dtype=own_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
