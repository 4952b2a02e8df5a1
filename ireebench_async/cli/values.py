"""The kinds of value that flags take."""

import math
import os
import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

from ireebench_async.core.errors import UsageError
from ireebench_async.metrics.table import metric_named

_UNITS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LEAST_SUSTAIN = 1
_LONGEST_SUSTAIN = 6 * 3600


def seconds(text: str) -> float:
    match = re.fullmatch(r"(?P<number>\d+\.?\d*|\.\d+) ?(?P<unit>ms|[smhd]?)", text.strip())
    if not match or float(match["number"]) > 1e9:
        raise ArgumentTypeError(
            f"'{text}' is not a time. Write seconds, or a unit as in 90s, 30m or 2h"
        )
    return float(match["number"]) * _UNITS[match["unit"]]


def folder(text: str) -> Path:
    if not path(text).is_dir():
        raise ArgumentTypeError(f"'{text}' is no folder")
    return Path(os.path.abspath(path(text)))


def word(text: str) -> str:
    return text.strip().lower()


def some_seconds(text: str) -> float:
    value = seconds(text)
    if not value:
        raise ArgumentTypeError("it must be more than 0")
    return value


def count(most: int, least: int = 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or not least <= int(text) <= most:
            raise ArgumentTypeError(f"'{text}' is not a whole number from {least} to {most:,}")
        return int(text)

    return parse


def percent(text: str) -> float:
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1e6:
        raise ArgumentTypeError(f"'{text}' is not a percentage, such as 2 or 0.5")
    return value / 100


def path(text: str) -> Path:
    return Path(os.path.expanduser(text))


def shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ArgumentTypeError(f"'{text}' is not I/N with I from 1 to N, such as 2/4")
    return int(match[1]), int(match[2])


def dimension(text: str) -> tuple[str, str]:
    name, equals, value = text.rpartition("=")
    if not equals:
        raise ArgumentTypeError(f"'{text}' is not NAME=SIZE")
    return name, value


def sustain(text: str) -> float:
    value = seconds(text)
    if not _LEAST_SUSTAIN <= value <= _LONGEST_SUSTAIN:
        raise ArgumentTypeError("it must be from 1s to 6h")
    return value


def metric(text: str) -> str:
    try:
        return metric_named(text).name
    except UsageError as error:
        raise ArgumentTypeError(str(error).rstrip(".")) from None


def margin(text: str) -> tuple[str | None, float]:
    """With its metric, if one is named."""
    name, equals, value = text.rpartition("=")
    if not equals:
        return None, percent(value)
    return metric(name), percent(value)
