"""Every expected failure. Any other exception is a bug, and propagates."""

import difflib
from collections.abc import Iterable

from ireebench_async.core.cause import Cause, Failure

_MOST_CHOICES = 30


class IreebenchError(Exception):
    """The base of all errors that ireebench raises on purpose."""


class UsageError(IreebenchError):
    """A wrong flag or a bad file: exit status 2."""


class Conflict(UsageError):
    """It could be done, but not as things stand now."""


class NewerFormat(UsageError):
    """A stored file is from a later release, and is left as it is."""

    def __init__(self, what_has: str, version: int, newest: int) -> None:
        super().__init__(
            f"{what_has} {version}, and this ireebench reads up to {newest}. Upgrade it."
        )


class DeviceError(IreebenchError):
    """The device cannot do its work, and trying again will not help."""


class DeviceLost(DeviceError):
    """The device stopped answering. The only error that is retried."""


class LeaseLost(DeviceLost):
    """Another sweep took the device over, so nothing measured since can be trusted."""


class DeviceBusy(DeviceError):
    """Someone else holds the device."""


class CaseError(IreebenchError):
    """One case cannot be measured."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause = cause

    @property
    def failure(self) -> Failure:
        return Failure(self.cause, str(self))


class Unsupported(CaseError):
    """The case does not apply here: a skip, not a failure."""

    def __init__(self, message: str) -> None:
        super().__init__(Cause.UNSUPPORTED, message)


class CoresRefused(CaseError):
    """The device will not run anything on the case's cores now. Other cores may do."""

    def __init__(self, message: str) -> None:
        super().__init__(Cause.DEVICE, message)


def suggest(word: str, choices: Iterable[str]) -> str:
    """The sentence that follows a complaint about an unknown word."""
    known = sorted(choices)
    if close := difflib.get_close_matches(word.lower(), known, n=1):
        return f"Did you mean '{close[0]}'?"
    if not known:
        return ""
    if len(known) > _MOST_CHOICES:
        known = [*known[:_MOST_CHOICES], "..."]
    return f"Choose from: {', '.join(known)}."
