"""What a language model is asked to do, and what its numbers are of, in llama-bench's terms."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

PREFILL = "prefill_tokens_per_s"
DECODE = "decode_tokens_per_s"
FIRST_TOKEN = "ttft_ns"
MOST_TOKENS = 1 << 17
Weights = Literal["f32", "f16", "q8_0"]
_Tokens = Annotated[int, Meta(ge=1, le=MOST_TOKENS)]


class Generation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    prompt: _Tokens = 128
    generate: _Tokens = 32
    depth: Annotated[int, Meta(ge=0, le=MOST_TOKENS)] = 0  # in the cache, before either begins
    weights: Weights = "f32"
    gguf: str | None = None  # the user's, in place of one from the same weights
    page_tokens: _Tokens | None = None  # of a ready module's paged cache

    @property
    def shape(self) -> str:
        return f"prompt={self.prompt},generate={self.generate},depth={self.depth}"

    @property
    def positions(self) -> int:
        """How many the longer of its two tests reaches."""
        return self.depth + max(self.prompt, self.generate)


class Generated(Struct, frozen=True, kw_only=True):
    prompt: int
    generate: int
    depth: int
    weights: str
    cache: str
    bytes_for_a_token: int  # of the weights, which each decode step reads

    @classmethod
    def of(cls, asked: Generation, weights: str, cache: str, read_bytes: int) -> "Generated":
        return cls(
            prompt=asked.prompt,
            generate=asked.generate,
            depth=asked.depth,
            weights=weights,
            cache=cache,
            bytes_for_a_token=read_bytes,
        )

    @property
    def precision(self) -> str:
        return f"{self.weights} weights, {self.cache} cache"


class Prefill(Struct, frozen=True):
    """A recipe's other test. Its own arguments are for a decode step."""

    args: tuple[str, ...]
    tokens: int  # in each sequence
    batch: int = 1
