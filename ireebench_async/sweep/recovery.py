"""Getting a lost device back."""

import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceLost
from ireebench_async.core.events import Reporter
from ireebench_async.support.process import describe_status, run_program
from ireebench_async.transport.base import Transport

T = TypeVar("T")
_COMMAND_SECONDS = 300.0
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 4.0


class Recovery:
    def __init__(
        self, device: Device, transport: Transport, report: Reporter, patience: float
    ) -> None:
        self._device = device
        self._transport = transport
        self._report = report
        self._patience = patience
        self._latest_error: DeviceLost | None = None

    async def connect(self, check: Callable[[], Awaitable[T]]) -> T:
        """The first contact. Returns what `check` finds on the device."""
        try:
            await self._transport.connect()
        except DeviceLost as loss:
            # A device that is absent from the start is worth a wait only if something can be done.
            if not self._device.recover:
                raise
            await self._run_command()
            return await self._wait_for_return(loss, check, may_run_command=False)
        try:
            return await check()
        except DeviceLost as loss:
            return await self.reconnect(loss, check)

    async def reconnect(self, loss: DeviceLost, check: Callable[[], Awaitable[T]]) -> T:
        """The device is back once `check` succeeds. Raises `DeviceLost` if it never does."""
        return await self._wait_for_return(loss, check, may_run_command=True)

    async def _wait_for_return(
        self, loss: DeviceLost, check: Callable[[], Awaitable[T]], *, may_run_command: bool
    ) -> T:
        self._report.state("lost", f"{loss}. Trying for {self._patience:g} s to get it back")
        self._latest_error = None
        with anyio.move_on_after(self._patience):
            return await self._keep_trying(check)
        if self._device.recover and may_run_command:
            await self._run_command()
            with anyio.move_on_after(self._patience):
                return await self._keep_trying(check)
        raise DeviceLost(
            f"device lost ({loss}), and not back within {self._patience:g} s.{self._advice()}"
        )

    async def _keep_trying(self, check: Callable[[], Awaitable[T]]) -> T:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                await self._transport.connect()
                answer = await check()
            except DeviceLost as error:
                self._latest_error = error
                # Uneven, so that the devices behind one hub do not all knock at once.
                await anyio.sleep(pause * random.uniform(0.75, 1.25))
                pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
            else:
                self._report.note("info", "is back")
                return answer

    def _advice(self) -> str:
        if self._latest_error:
            return f" Now: {self._latest_error}"
        if self._device.via:  # not even a refusal came back
            return f" Check its workstation {self._device.via} too."
        return ""

    async def _run_command(self) -> None:
        device = self._device
        self._report.note("warning", "running its recovery command")
        env = {
            "IREEBENCH_DEVICE": device.name,
            "IREEBENCH_ADDRESS": device.serial or device.host or "",
        }
        done = await run_program(device.recover, timeout=_COMMAND_SECONDS, env=env)
        if done.status:
            # What it printed may repeat its arguments, and a run's folder gets shared.
            self._report.warn(f"the recovery command {describe_status(done.status)}")
