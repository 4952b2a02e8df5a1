"""The jobs on a language model: export it for IREE, and work out what it should answer."""

import math
import random
from pathlib import Path
from typing import Any

import torch

from . import decoder_steps, decoder_weights, pretrained
from .failures import Refusal

_FOLDER = Path("exported")
_PROSE = (
    "The lighthouse keeper climbed the stairs each evening, counted the ships on the horizon, and "
    "wrote their names in a book. In winter there were few of them, so he read about distant "
    "cities instead: their markets, their bridges, and the price of bread in the year 1850. "
)


def load(path: str, attention: str) -> Any:
    model = pretrained.load_decoder(Path(path).parent, attention)
    return model.eval().requires_grad_(False)


def _own_tensors(model: Any) -> dict[str, Any]:
    """Tied weights once. Small tables that are computed, such as RoPE's, go into the module."""
    unique: dict[int, tuple[str, Any]] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        unique.setdefault(id(tensor), (name, tensor))
    return dict(unique.values())


def _bytes_of(tensors: Any) -> int:
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


def _bytes_for_a_token(model: Any) -> int:
    """Of the weights. Of a table that is only looked up, one row is as good as none."""
    head = {id(each) for each in model.get_output_embeddings().state_dict(keep_vars=True).values()}
    tables = [model.get_input_embeddings(), getattr(model.base_model, "wpe", torch.nn.Identity())]
    looked_up = {id(each) for table in tables for each in table.state_dict(keep_vars=True).values()}
    unread = looked_up - head
    return _bytes_of(each for each in _own_tensors(model).values() if id(each) not in unread)


def export(path: str, weights: str, rows: int, functions: dict[str, list[int]]) -> dict[str, int]:
    """`functions` have their number of tokens, and the rows of the cache that they can see."""
    from iree.turbine import aot

    model = load(path, decoder_steps.ATTENTION)
    decoder_weights.narrow(model, weights)
    _FOLDER.mkdir()
    archive = aot.ParameterArchiveBuilder()
    for name, tensor in _own_tensors(model).items():
        aot.ExternalTensorTrait(external_scope="model", external_name=name).set(tensor)
        archive.add_tensor(name, tensor)
    archive.save(_FOLDER / "model.irpa")

    width = math.prod(decoder_steps.row_shape(model.config))
    programs = aot.FxProgramsBuilder(model)
    for name, (tokens, reach) in functions.items():
        example = (
            torch.zeros(1, tokens, dtype=torch.int64),
            torch.zeros(1, dtype=torch.int64),
            torch.zeros(rows, width, dtype=torch.float16),
        )
        programs.export_program(_function(reach), args=example, name=name, strict=False)
    aot.export(programs, import_symbolic_shape_expressions=False).save_mlir(
        _FOLDER / "model.mlirbc"
    )
    return {"width": width, "bytes_for_a_token": _bytes_for_a_token(model)}


def _function(reach: int) -> Any:
    def function(model: Any, tokens: Any, start: Any, cache: Any) -> Any:
        return decoder_steps.step(model, tokens, start, cache, reach)

    return function


def _token_source(tokenizer: str | None, vocabulary: int, count: int) -> list[int]:
    if not tokenizer:
        chance = random.Random(0)
        return [chance.randrange(vocabulary) for _ in range(count)]
    from tokenizers import Tokenizer

    reader = Tokenizer.from_file(tokenizer)
    reader.no_truncation()
    ids: list[int] = reader.encode(_PROSE * (count // 40 + 1)).ids[:count]
    if len(ids) < count or max(ids) >= vocabulary:
        raise Refusal("its tokenizer.json does not fit its weights")
    return ids


def answers(path: str, tokenizer: str | None, calls: list[list[int]]) -> list[list[int]]:
    """For calls of a start and a number of tokens. Gives their tokens, and writes their logits.

    Each answer is from one plain pass over the whole text, so it owes nothing to any cache.
    """
    model = load(path, "eager")
    source = _token_source(tokenizer, model.config.vocab_size, sum(count for _, count in calls))
    text: list[int] = []
    fed = []
    for number, (start, count) in enumerate(calls):
        fed.append(source[:count])
        source = source[count:]
        text = text[:start] + fed[-1]
        logits = model(torch.tensor([text]), use_cache=False, logits_to_keep=1).logits
        logits.float().numpy().tofile(f"{number}.bin")
    return fed
