"""Cases that are sure to get one recipe are prepared once, whatever their names and devices."""

from ireebench_async.core.case import Case, digest_of
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError
from ireebench_async.core.hardware import Profile
from ireebench_async.runtime.base import Order, Prepared
from ireebench_async.runtime.table import runtime_of
from ireebench_async.support.tasks import Once


class Likes:
    """For one sweep."""

    def __init__(self) -> None:
        self.once = Once()
        self.fingerprints: dict[str, str] = {}


class Preparer:
    """For one device."""

    def __init__(self, likes: Likes, device: Device, profile: Profile) -> None:
        self._likes = likes
        self._kind = digest_of(device.impersonal, profile.impersonal)

    def _key(self, case: Case) -> str:
        return self._kind + case.likeness

    def known_fingerprint(self, case: Case) -> str | None:
        return self._likes.fingerprints.get(self._key(case))

    async def prepare(self, order: Order) -> Prepared:
        key = self._key(order.case)
        runtime = runtime_of(order.case)
        is_first = False

        async def for_all() -> Prepared:
            nonlocal is_first
            is_first = True
            prepared = await runtime.prepare(order)
            self._likes.fingerprints[key] = prepared.recipe.fingerprint
            return prepared

        try:
            return await self._likes.once(key, for_all)
        except CaseError:
            if is_first:
                raise
        return await runtime.prepare(order)  # a complaint may name its model or its device
