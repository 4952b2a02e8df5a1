"""The shared queue, for the Lab page and for jobs. It needs the `lab` extra."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress

import anyio
from msgspec.structs import replace
from temporalio.client import Client
from temporalio.service import RPCError

from ireebench_async.core.errors import IreebenchError
from ireebench_async.lab.client import connect
from ireebench_async.lab.follow import log_entries
from ireebench_async.lab.job import QueuedJob
from ireebench_async.lab.night import QueueSweeper
from ireebench_async.lab.status import lab_status
from ireebench_async.lab.store import SharedStore, store_url
from ireebench_async.lab.submitting import find_job
from ireebench_async.record.request import Request
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.server.devices import Lookout, Sighting
from ireebench_async.server.sweeps import Watched
from ireebench_async.support.tasks import task_group
from ireebench_async.workflow.sweeper import Sweeper

_LOOK_SECONDS = 10
_CANCEL_SECONDS = 5
_OCCUPIED = ("held", "reserved", "quarantined")


def queue_sweeper(server: str | None, store_address: str | None, request: Request) -> Sweeper:
    """For stored bytes on the request's devices. A sweep that is given up leaves the queue."""
    store = SharedStore(store_url(store_address))
    template = QueuedJob(request=replace(request, queued=store.url))

    async def sweep(folder: RunFolder) -> None:
        client = await connect(server)
        try:
            await QueueSweeper(client, store, template, "person")(folder)
        except anyio.get_cancelled_exc_class():
            with anyio.move_on_after(_CANCEL_SECONDS, shield=True), suppress(RPCError):
                await client.get_workflow_handle(folder.request.id).cancel()
            raise

    return sweep


def _sighting(name: str, pool: str | None, state: str) -> Sighting:
    """From a worker's words."""
    if state == "ready":
        return Sighting(name=name, pool=pool, state=state)
    first, *rest = state.split() or ["unknown"]
    if first not in _OCCUPIED:
        return Sighting(name=name, pool=pool, state="offline", detail=state)
    holder = rest[1] if rest[:1] == ["by"] else None
    return Sighting(name=name, pool=pool, state=first, detail=state, holder=holder)


class QueueLookout(Lookout):
    def __init__(self, server: str) -> None:
        self._server = server
        self.sightings = {}
        self.problem: str | None = None
        self.sweeps = {}

    async def watch(self, measuring: Callable[[], Collection[str]]) -> None:
        self.sightings = {}
        while True:
            self.sweeps = {}
            try:
                await self._watch(await connect(self._server))
            except (IreebenchError, RPCError) as error:
                self.problem = str(error)
                self.sightings = {}
            await anyio.sleep(_LOOK_SECONDS)

    async def _watch(self, client: Client) -> None:
        async with task_group() as group:
            while True:
                status = await lab_status(client)
                self.problem = None
                rows = status["devices"]
                self.sightings = {
                    it["name"]: _sighting(it["name"], it["pool"], it["state"]) for it in rows
                }
                for job_id in {job["id"] for job in status["jobs"]} - self.sweeps.keys():
                    self.sweeps[job_id] = Watched(job_id, "the shared queue", time.time())
                    group.start_soon(self._follow, client, job_id)
                await anyio.sleep(_LOOK_SECONDS)

    async def _follow(self, client: Client, job_id: str) -> None:
        try:
            stored = await find_job(client, job_id)
            async for entry in log_entries(client, stored.store, stored.job):
                for event in entry:
                    self.sweeps[job_id].observe(event)
        except IreebenchError as error:  # its store may be out of this machine's reach
            self.sweeps[job_id].log.append(("error", str(error)))
            await anyio.sleep(_LOOK_SECONDS)
        del self.sweeps[job_id]
