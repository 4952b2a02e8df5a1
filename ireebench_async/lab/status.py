"""What the queue is doing."""

from typing import Any

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client

from ireebench_async.lab.client import roster
from ireebench_async.lab.workflows import slot_queue


async def _waiting(client: Client, slot: str) -> int:
    question = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=slot_queue(slot)),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        report_stats=True,
    )
    return (
        await client.workflow_service.describe_task_queue(question)
    ).stats.approximate_backlog_count


async def lab_status(client: Client) -> dict[str, list[dict[str, Any]]]:
    workers = await roster(client, look=True)
    devices = [
        {
            "name": each.name,
            "worker": worker.name,
            "pool": each.pool,
            "state": each.state,
            "waiting": await _waiting(client, each.device.slot),
        }
        for worker in workers
        for each in worker.devices
    ]
    jobs = [
        {
            "id": job.id,
            "person": await job.memo_value("person", ""),
            "priority": await job.memo_value("priority", ""),
            "since": job.start_time.astimezone().isoformat(" ", "seconds"),
        }
        async for job in client.list_workflows(
            "WorkflowType = 'Sweep' AND ExecutionStatus = 'Running'"
        )
    ]
    schedules = [
        {
            "name": each.id,
            "next": min(
                (at.astimezone().isoformat(" ") for at in each.info.next_action_times), default=""
            )
            if each.info
            else "",
        }
        async for each in await client.list_schedules()
    ]
    return {
        "workers": [{"name": w.name, "devices": len(w.devices)} for w in workers],
        "devices": devices,
        "jobs": jobs,
        "schedules": schedules,
    }
