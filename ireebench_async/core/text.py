"""Small conversions between values and text."""

import hashlib
import re
from collections.abc import Iterable

from ireebench_async.core.limits import MAX_CPU_NUMBER

_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str | bytes) -> str:
    """Text that is safe for a terminal and for JSON, whatever a tool wrote."""
    return _CONTROL.sub("", text.decode(errors="replace") if isinstance(text, bytes) else text)


def is_name(text: str) -> bool:
    return bool(text.strip()) and printable(text) == text and "\n" not in text


def excerpt(output: str | bytes, limit: int = 500) -> str:
    """The telling part of a failed tool's output, on one line."""
    lines = [line.strip() for line in printable(output).splitlines() if line.strip()]
    telling = [line for line in lines if re.search(r"(?i)error|fail|not found|: [A-Z_]{6,};", line)]
    text = " | ".join(telling[:2] or lines[-3:])
    return text if len(text) <= limit else text[: limit - 3] + "..."


def file_name(text: str) -> str:
    """A short, safe name. Texts that had to change get a hash, so that no two collide."""
    safe = re.sub(r"[^A-Za-z0-9_.-]+", "_", text).lstrip(".-")[:100]
    if safe == text and safe:
        return safe
    return f"{safe}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}"


def parse_cpu_list(text: str) -> tuple[int, ...]:
    """Read `0-3,6` or `0 1 2`. Raises ValueError on anything else."""
    cpus: set[int] = set()
    for part in text.replace(",", " ").split():
        first, dash, last = part.partition("-")
        low, high = int(first), int(last if dash else first)
        if not 0 <= low <= high <= MAX_CPU_NUMBER:
            raise ValueError(f"not a range of CPUs: {part}")
        cpus.update(range(low, high + 1))
    return tuple(sorted(cpus))


def cpu_list(cpus: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for cpu in sorted(cpus):
        if runs and runs[-1][1] == cpu - 1:
            runs[-1][1] = cpu
        else:
            runs.append([cpu, cpu])
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in runs)


def cpu_mask(cpus: Iterable[int]) -> str:
    return f"{sum(1 << cpu for cpu in set(cpus)):x}"


def integer(text: str | None) -> int | None:
    try:
        return int(text or "")
    except ValueError:
        return None


def latency(ns: float) -> str:
    for unit, scale in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if ns >= scale * 0.99995:  # what would round up to 1000
            return f"{ns / scale:#.4g}".rstrip(".") + f" {unit}"
    return f"{ns:.0f} ns"


def size(count: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(count) >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count:.0f} B"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("ch") else "s")
