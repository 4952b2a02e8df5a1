"""Why a case has no number."""

from enum import StrEnum

from msgspec import Struct


class Cause(StrEnum):
    """The values are stored in results, and users' scripts read them, so they never change."""

    # Before the first launch
    DOWNLOAD = "download"
    CHECKSUM = "checksum"
    MISSING_FILE = "missing"
    IMPORT = "import"
    INPUT = "input"
    COMPILE = "compile"
    NO_USABLE_TOOL = "tools"
    UNSUPPORTED = "unsupported"
    SAME_BYTES = "same_bytes"  # as on the other side of its pair
    # In a launch
    TOOL_FAILED = "tool"
    CRASH = "crash"
    TIMEOUT = "timeout"
    WRONG_OUTPUT = "wrong_output"
    GOLDEN = "golden"  # it missed a limit of its suite
    EXPECTED = "expected"  # it failed, as its suite says that it does
    UNEXPECTED_PASS = "unexpected_pass"
    # In a trace, which never costs the case its timing
    TRACE = "trace"
    TRACE_PROTOCOL = "protocol"
    # Nothing to do with the case
    DEVICE = "device"
    BUSY = "busy"
    BUDGET = "budget"
    STOPPED = "stopped"

    @property
    def is_skip(self) -> bool:
        skips = (Cause.UNSUPPORTED, Cause.SAME_BYTES, Cause.EXPECTED, Cause.BUDGET, Cause.STOPPED)
        return self in skips

    @property
    def is_retryable(self) -> bool:
        return self in RETRYABLE


# These say nothing about the case itself, so a resume tries again.
RETRYABLE = (Cause.DEVICE, Cause.BUSY, Cause.BUDGET, Cause.DOWNLOAD, Cause.STOPPED)


class Failure(Struct, frozen=True):
    cause: Cause
    message: str
    excused: bool = False  # a skip, though its cause is usually a failure

    @property
    def is_skip(self) -> bool:
        return self.cause.is_skip or self.excused


def controller_failure(error: OSError) -> Failure:
    """Trouble with the controller's own files says nothing about a case, so it is tried again."""
    return Failure(Cause.DEVICE, f"on the controller: {error}")
