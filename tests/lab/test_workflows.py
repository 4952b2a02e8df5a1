"""The workflows alone, on a real server, with activities that the test finishes by hand."""

import asyncio

import anyio
from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker

from ireebench_async.lab.workflows import (
    MAIN_QUEUE,
    Attempt,
    Entry,
    JobRef,
    Share,
    SweepShare,
    Task,
    slot_queue,
)


async def test_the_log_is_in_the_order_of_the_history_however_late_a_worker_looks(server):
    """Or a paused worker, having seen fewer completions, would give a number to another attempt."""
    client = await Client.connect(server.address)
    log = {}
    tokens = asyncio.Queue()

    @activity.defn
    async def measure(task: Task) -> Attempt:
        tokens.put_nowait((task.index, activity.info().task_token))
        activity.raise_complete_async()

    @activity.defn
    async def record(entry: Entry) -> None:
        log[entry.number] = entry.attempt

    def decider():
        return Worker(
            client,
            task_queue=MAIN_QUEUE,
            workflows=[SweepShare],
            activities=[record],
            max_cached_workflows=0,
        )

    share = Share(JobRef("store", "job"), "p", twins=2, patience=600, groups=3)
    with anyio.fail_after(120):
        async with Worker(client, task_queue=slot_queue("p"), activities=[measure]):
            async with decider():
                job = await client.start_workflow(
                    SweepShare.run, share, id="job", task_queue=MAIN_QUEUE
                )
                running = dict([await tokens.get() for _ in range(3)])
            # No worker is deciding, so the next one finds all three completions at once.
            for index in (2, 0, 1):
                handle = client.get_async_activity_handle(task_token=running[index])
                await handle.complete(Attempt(str(index)))
            async with decider():
                await job.result()
    assert log == {0: "2", 1: "0", 2: "1"}
