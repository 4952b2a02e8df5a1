"""Small conversions between values and text."""

import hashlib
import re
from collections.abc import Iterable, Sequence

from ireebench_async.core.limits import MAX_CPU_NUMBER

_UNPRINTABLE = re.compile(
    # Control characters but for tab and newline, and surrogates, which UTF-8 cannot hold.
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]"
    r"(?:(?<=\x1b)\[[0-9;?]*[A-Za-z])?"  # the rest of a terminal's escape sequence
)
# The last form is an IREE status, as in "file.c:12: INVALID_ARGUMENT; what went wrong".
_COMPLAINT = re.compile(r"error|fail|not found|: [A-Z_]{6,};", re.IGNORECASE)
_LONGEST_FILE_NAME = 100


def printable(text: str | bytes) -> str:
    """Text that is safe for a terminal and for JSON, whatever a tool wrote."""
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    return _UNPRINTABLE.sub("", text)


def is_name(text: str) -> bool:
    """Whether it is one printable line that is not blank."""
    return bool(text.strip()) and printable(text) == text and "\n" not in text


def excerpt(output: str | bytes, limit: int = 500) -> str:
    """The telling part of a failed tool's output, on one line."""
    lines = [line.strip() for line in printable(output).splitlines() if line.strip()]
    complaints = [line for line in lines if _COMPLAINT.search(line)]
    text = " | ".join(complaints[:2] or lines[-3:])
    if len(text) > limit:
        return text[: limit - 3] + "..."
    return text


def file_name(text: str) -> str:
    """A short, safe name. Texts that had to change get a hash, so that no two collide."""
    safe = re.sub(r"[^A-Za-z0-9_.-]+", "_", text).lstrip(".-")[:_LONGEST_FILE_NAME]
    if safe == text and safe:
        return safe
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
    return f"{safe}-{digest[:8]}"


def parse_cpu_list(text: str) -> tuple[int, ...]:
    """Read `0-3,6` or `0 1 2`. Raises ValueError on anything else."""
    cpus: set[int] = set()
    for part in text.replace(",", " ").split():
        first, dash, last = part.partition("-")
        low = int(first)
        high = int(last) if dash else low
        if not 0 <= low <= high <= MAX_CPU_NUMBER:
            raise ValueError(f"not a range of CPUs: {part}")
        cpus.update(range(low, high + 1))
    return tuple(sorted(cpus))


def cpu_list(cpus: Iterable[int]) -> str:
    """As in `0-3,6`."""
    runs: list[list[int]] = []
    for cpu in sorted(cpus):
        if runs and runs[-1][-1] == cpu - 1:
            runs[-1].append(cpu)
        else:
            runs.append([cpu])
    return ",".join(map(_cpu_range, runs))


def _cpu_range(run: list[int]) -> str:
    if len(run) == 1:
        return str(run[0])
    return f"{run[0]}-{run[-1]}"


def cpu_mask(cpus: Iterable[int]) -> str:
    """In hexadecimal, as `taskset` takes it."""
    mask = sum(1 << cpu for cpu in set(cpus))
    return f"{mask:x}"


def integer(text: str | None) -> int | None:
    try:
        return int(text or "")
    except ValueError:
        return None


def latency(ns: float) -> str:
    """To four significant digits, in the unit that suits it."""
    for unit, scale in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if ns >= min(scale * 0.99995, scale - 0.5):  # the next unit would round it up to 1000
            number = f"{ns / scale:#.4g}".rstrip(".")
            return f"{number} {unit}"
    return f"{ns:.0f} ns"


def size(count: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(count) >= scale * 0.99995:
            return f"{count / scale:.1f} {unit}"
    return f"{count:.0f} B"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes_past = divmod(minutes, 60)
    if hours > 0:
        return f"{hours}h{minutes_past:02}m"
    if minutes:
        return f"{minutes}m{seconds:02}s"
    return f"{seconds}s"


def plural(count: int, noun: str) -> str:
    if count == 1:
        return f"{count:,} {noun}"
    if noun.endswith("ch"):
        return f"{count:,} {noun}es"
    return f"{count:,} {noun}s"


def listed(words: Sequence[str], conjunction: str = "and") -> str:
    """As in "a, b and c"."""
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


def progress(done: int, total: int) -> str:
    """Of a transfer, in bytes. A total of 0 is unknown."""
    if not total:
        return size(done)
    return f"{size(done)} of {size(total)}"
