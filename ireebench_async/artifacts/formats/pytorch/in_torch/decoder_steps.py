"""A transformers decoder as a function of some tokens, their position and a key-value cache.

The model's own layers do all but the attention, so each family's variations come with them. The
cache has a row for each position. A step reads it as it is, and writes its rows once, at the end.
"""

from typing import Any

import torch
import transformers

ATTENTION = "with_our_cache"
_HIDDEN = -1e30
_FAR_FUTURE = 1 << 30


class _Step:
    """What the layers of one call share."""

    def __init__(self, past: Any, start: Any, positions: Any) -> None:
        self.past = past  # [positions, layers, 2, heads, head size]
        # Not in 64 bits, which a Mali cannot compare.
        self.start = start.int()
        self.positions = positions
        self.written: list[Any] = []
        self._masks: dict[int | None, Any] = {}

    def mask(self, window: int | None) -> Any:
        """To add to the scores against the past, and then against the new tokens."""
        if window not in self._masks:
            earlier = torch.arange(self.past.shape[0], dtype=torch.int32)
            own = self.positions.unsqueeze(1)
            # Rows from `start` on are stale, so they are moved into the future.
            earlier = earlier.masked_fill(earlier >= self.start, _FAR_FUTURE)
            others = torch.cat([earlier, self.positions])
            is_hidden = others > own
            if window:
                is_hidden = is_hidden | (others <= own - window)
            self._masks[window] = is_hidden.float() * _HIDDEN
        return self._masks[window]


def _attend(
    layer: Any, query: Any, key: Any, value: Any, _: Any, *, step: _Step, **options: Any
) -> tuple[Any, None]:
    """Each is [1, heads, tokens, head size]. Queries that share a key's head go together."""
    _, heads, tokens, size = query.shape
    keys = key[0]
    values = value[0]
    step.written.append(torch.stack([keys, values]).permute(2, 0, 1, 3))
    queries = query.reshape(keys.shape[0], -1, size)
    depth = step.past.shape[0]
    scores = queries @ keys.transpose(1, 2)
    if depth:
        past = step.past[:, layer.layer_idx].float()
        scores = torch.cat([queries @ past[:, 0].permute(1, 2, 0), scores], -1)
    scores = scores * (options.get("scaling") or size**-0.5)
    if cap := options.get("softcap"):
        scores = torch.tanh(scores / cap) * cap
    scores = scores.reshape(heads, tokens, -1) + step.mask(options.get("sliding_window"))
    shares = scores.softmax(-1).reshape(keys.shape[0], -1, depth + tokens)
    mixed = shares[..., depth:] @ values
    if depth:
        mixed = mixed + shares[..., :depth] @ past[:, 1].transpose(0, 1)
    return mixed.reshape(1, heads, tokens, size).transpose(1, 2), None


transformers.AttentionInterface.register(ATTENTION, _attend)


def row_shape(config: Any) -> tuple[int, int, int, int]:
    """Of one position in the cache."""
    heads = config.num_attention_heads
    size = getattr(config, "head_dim", None) or config.hidden_size // heads
    return config.num_hidden_layers, 2, getattr(config, "num_key_value_heads", None) or heads, size


def step(model: Any, tokens: Any, start: Any, cache: Any, reach: int) -> Any:
    """The last token's logits. It can see the cache's first `reach` rows."""
    positions = start.int() + torch.arange(tokens.shape[1], dtype=torch.int32)
    past = cache[:reach].reshape(reach, *row_shape(model.config))
    shared = _Step(past, start, positions)
    logits = model(
        input_ids=tokens,
        position_ids=positions.unsqueeze(0),
        attention_mask=torch.zeros(1, 1, 1, 1),  # with four dimensions, it makes none of its own
        use_cache=False,
        logits_to_keep=1,
        step=shared,
    ).logits
    rows = torch.stack(shared.written, 1).reshape(tokens.shape[1], -1)
    cache.index_put_((positions,), rows.to(cache.dtype))
    return logits.reshape(-1)
