"""Locking an NVIDIA card's clock."""

from dataclasses import dataclass

from ireebench_async.core.events import Reporter
from ireebench_async.core.settings import Clock
from ireebench_async.device.changes import Changes
from ireebench_async.device.lease import Lease
from ireebench_async.device.undo import Undo
from ireebench_async.hardware.clock_plan import SUSTAINABLE_SHARE, clock_steps
from ireebench_async.platforms.base import Root

_MAX_REFUSAL_CHARACTERS = 200


def nvidia_clock(steps: list[int], clock: Clock) -> int:
    top = max(steps)
    if clock == "top":
        return top
    return min(steps, key=lambda step: abs(step - top * SUSTAINABLE_SHARE))


def _nvidia_smi(card: str) -> str:
    return f"timeout 8 nvidia-smi -i {card}"


@dataclass(frozen=True)
class NvidiaLocker:
    changes: Changes
    lease: Lease
    report: Reporter
    root: Root

    async def lock(self, card: str, clock: Clock) -> int | None:
        """Returns the clock in Hz, if the card took it. Each launch reads it back under load."""
        if not Undo("nvidia", card).is_valid:
            return None
        steps = await self._steps(card)
        if not steps:
            self.report.warn(f"{card} is not pinned: nvidia-smi lists no clocks for it")
            return None
        megahertz = nvidia_clock(steps, clock)
        refusal = await self._keep_driver_loaded(card)
        refusal = refusal or await self._set(Undo("nvidia", card), f"-lgc {megahertz},{megahertz}")
        if refusal:
            self.report.warn(f"{card} is not pinned: {refusal}")
            return None
        return megahertz * 1_000_000

    async def _query(self, card: str, query: str) -> str:
        script = f"{_nvidia_smi(card)} {query} --format=csv,noheader,nounits; true"
        return await self.lease.guarded(script)

    async def _steps(self, card: str) -> list[int]:
        for query in ("--query-supported-clocks=graphics", "--query-gpu=clocks.max.graphics"):
            if steps := clock_steps(await self._query(card, query)):
                return steps
        return []

    async def _keep_driver_loaded(self, card: str) -> str | None:
        """Without persistence, the driver forgets a lock as soon as nvidia-smi has gone."""
        if "Disabled" not in await self._query(card, "--query-gpu=persistence_mode"):
            return None
        refusal = await self._set(Undo("persistence", card), "-pm 1")
        return refusal and f"its persistence mode is off, and stays so: {refusal}"

    async def _set(self, undo: Undo, flags: str) -> str | None:
        """Returns the refusal."""
        await self.changes.record([undo])
        script = self.root.wrap(f"{_nvidia_smi(undo.subject)} {flags} 2>&1 && echo taken")
        reply = (await self.lease.guarded(f"{script}; true")).split()
        if reply[-1:] == ["taken"]:
            return None
        self.changes.forget(undo)
        return " ".join(reply)[:_MAX_REFUSAL_CHARACTERS] or f"nvidia-smi {flags} failed"
