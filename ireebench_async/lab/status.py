"""What the queue is doing, as the tables of `lab status`."""

from typing import Any

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, ScheduleListDescription

from ireebench_async.lab.client import WorkerInfo, roster
from ireebench_async.lab.workflows import slot_queue

Rows = list[dict[str, Any]]
_RUNNING_JOBS = "WorkflowType = 'Sweep' AND ExecutionStatus = 'Running'"


async def lab_status(client: Client) -> dict[str, Rows]:
    workers = await roster(client, look=True)
    return {
        "workers": [{"name": worker.name, "devices": len(worker.devices)} for worker in workers],
        "devices": await _devices(client, workers),
        "jobs": await _jobs(client),
        "schedules": await _schedules(client),
    }


async def _devices(client: Client, workers: list[WorkerInfo]) -> Rows:
    return [
        {
            "name": served.name,
            "worker": worker.name,
            "pool": served.pool,
            "state": served.state,
            "waiting": await _backlog(client, served.device.slot),
        }
        for worker in workers
        for served in worker.devices
    ]


async def _backlog(client: Client, slot: str) -> int:
    question = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=slot_queue(slot)),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        report_stats=True,
    )
    queue = await client.workflow_service.describe_task_queue(question)
    return queue.stats.approximate_backlog_count


async def _jobs(client: Client) -> Rows:
    return [
        {
            "id": job.id,
            "person": await job.memo_value("person", ""),
            "priority": await job.memo_value("priority", ""),
            "since": job.start_time.astimezone().isoformat(" ", "seconds"),
        }
        async for job in client.list_workflows(_RUNNING_JOBS)
    ]


async def _schedules(client: Client) -> Rows:
    schedules = await client.list_schedules()
    return [{"name": schedule.id, "next": _next_start(schedule)} async for schedule in schedules]


def _next_start(schedule: ScheduleListDescription) -> str:
    if not schedule.info:
        return ""
    starts = [start.astimezone().isoformat(" ") for start in schedule.info.next_action_times]
    return min(starts, default="")
