"""`--only`: the part of a suite that some patterns choose."""

import re
from collections.abc import Iterable, Sequence

from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.core.key import without_side
from ireebench_async.device.selection import matches


def is_match(key: str, model: str, pattern: str) -> bool:
    """By the model's name, by the whole key, or by its first parts."""
    key = without_side(key)
    return (
        matches(model, pattern) or matches(key, pattern) or matches(key, f"{pattern.rstrip('/')}/*")
    )


def is_chosen(key: str, model: str, patterns: Sequence[str]) -> bool:
    return not patterns or any(is_match(key, model, pattern) for pattern in patterns)


def could_match(model: str, pattern: str) -> bool:
    """Whether it may match a case of that model, on some device."""
    fixed_start = re.split(r"[*?\[]", pattern)[0]
    key_start = f"{model}/"
    may_go_on = fixed_start != pattern and key_start.startswith(fixed_start)
    return matches(model, pattern) or fixed_start.startswith(key_start) or may_go_on


def check_patterns(patterns: Sequence[str], models: Iterable[str]) -> None:
    names = set(models)
    for pattern in patterns:
        if not any(could_match(name, pattern) for name in names):
            hint = suggest(pattern.partition("/")[0].strip("*?"), names)
            raise UsageError(f"--only {pattern} matches no model or case. {hint}")


def unmatched(patterns: Sequence[str], cases: Sequence[tuple[str, str]]) -> list[str]:
    """Each case is its key and its model."""
    return [each for each in patterns if not any(is_match(*case, each) for case in cases)]
