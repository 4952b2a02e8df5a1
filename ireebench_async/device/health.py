"""Quarantine for a device that keeps dying during sweeps."""

from contextlib import suppress

from ireebench_async.core.errors import DeviceError
from ireebench_async.support import controller
from ireebench_async.support.files import write_atomically

STRIKES_BEFORE_QUARANTINE = 3


class Health:
    """Counts the sweeps in a row that gave the device up. `identity` is the one kept on the device."""

    def __init__(self, identity: str) -> None:
        self._path = (
            controller.cache_root() / "health" / (identity if identity.isalnum() else "unknown")
        )
        self._known = identity.isalnum()

    def _strikes(self) -> list[str]:
        try:
            return self._path.read_text().splitlines()
        except OSError:
            return []

    @property
    def quarantine(self) -> str | None:
        strikes = self._strikes()
        if len(strikes) < STRIKES_BEFORE_QUARANTINE:
            return None
        return f"quarantined after {len(strikes)} failed sweeps (last: {strikes[-1]}). Fix it, then run `ireebench doctor`"

    def check(self) -> None:
        if reason := self.quarantine:
            raise DeviceError(reason)

    def strike(self, reason: str) -> None:
        if self._known:
            with suppress(OSError):
                write_atomically(
                    self._path, "\n".join([*self._strikes(), " ".join(reason.split())])
                )

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)
