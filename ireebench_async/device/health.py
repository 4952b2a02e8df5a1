"""Quarantine for a device that keeps dying during sweeps."""

from contextlib import suppress

from ireebench_async.core.errors import DeviceError
from ireebench_async.support import controller
from ireebench_async.support.files import write_atomically

STRIKES_BEFORE_QUARANTINE = 3


class Health:
    """Counts the sweeps in a row that gave the device up, in a file with a line for each."""

    def __init__(self, identity: str) -> None:
        """`identity` is the store's. It comes from the device, so it may be no safe file name."""
        self._is_known = identity.isalnum()
        name = identity if self._is_known else "unknown"
        self._path = controller.cache_root() / "health" / name

    def _strikes(self) -> list[str]:
        try:
            return self._path.read_text().splitlines()
        except (OSError, UnicodeDecodeError):
            return []

    @property
    def quarantine(self) -> str | None:
        """What to tell the user, if the device is quarantined."""
        strikes = self._strikes()
        if len(strikes) < STRIKES_BEFORE_QUARANTINE:
            return None
        return (
            f"quarantined after {len(strikes)} failed sweeps (last: {strikes[-1]}). "
            "Fix it, then run `ireebench doctor`"
        )

    def check(self) -> None:
        if self.quarantine:
            raise DeviceError(self.quarantine)

    def strike(self, reason: str) -> None:
        if not self._is_known:
            return
        one_line = " ".join(reason.split())
        with suppress(OSError):
            write_atomically(self._path, "\n".join([*self._strikes(), one_line]))

    def clear(self) -> None:
        with suppress(OSError):
            self._path.unlink()
