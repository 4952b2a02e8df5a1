"""`--batch_size`, with which the benchmark tool divides the time of one call."""

from collections.abc import Sequence

from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.text import integer

_BATCH = "--batch_size"
_REPEATS = "--iree-hal-benchmark-dispatch-repeat-count"
_ASYNCHRONOUS = "--iree-execution-model=async-external"  # the tool then does make that many calls


def _count(name: str, flags: Sequence[str]) -> int:
    values = dict(flag.split("=", 1) for flag in flags if "=" in flag)  # the last one counts
    return integer(values.get(name)) or 1


def batch_notes(
    run_flags: Sequence[str], compile_flags: Sequence[str], *, is_ours: bool
) -> tuple[str, ...]:
    """Raises `CaseError` where we compile the module, and so know that the time would be false."""
    batch = _count(_BATCH, run_flags)
    repeats = _count(_REPEATS, compile_flags)
    if batch == repeats == 1 or _ASYNCHRONOUS in compile_flags:
        return ()
    if batch == 1:
        return (f"This time includes {repeats} repeats of each dispatch",)
    if is_ours and batch != repeats:
        raise CaseError(
            Cause.INPUT,
            f"{_BATCH}={batch} would divide the time of one call by {batch}. For a batch of "
            f"inputs use --dim; to repeat each dispatch, add --compile-flag={_REPEATS}={batch}",
        )
    return (f"{_BATCH} has divided this time by {batch}, which holds if each dispatch is repeated",)
