from types import SimpleNamespace

import pytest
from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from ireebench_async.core.errors import IreebenchError, UsageError
from ireebench_async.device.selection import Choice
from ireebench_async.lab import follow
from ireebench_async.lab.client import Served, chosen_among

DEVICES = [
    Served("pixel1", pool="pixels", tags=(), serving=True).device,
    Served("pixel2", pool="pixels", tags=(), serving=True).device,
    Served("host", pool=None, tags=("gpu",), serving=True).device,
]


@pytest.mark.parametrize(
    ("choice", "names"),
    [
        (Choice(), ["pixel1", "pixel2", "host"]),
        (Choice(patterns=("pixel1",)), ["pixel1", "pixel2"]),
        (Choice(tags=("gpu",)), ["host"]),
    ],
)
def test_a_chosen_device_brings_its_twins(choice, names):
    assert [device.name for device in chosen_among(DEVICES, choice)] == names


@pytest.mark.parametrize("choice", [Choice(patterns=("pixel*", "hots")), Choice(tags=("hots",))])
def test_one_word_that_matches_nothing_refuses_the_job(choice):
    with pytest.raises(UsageError, match=r"device or tag 'hots'\. Did you mean 'host'"):
        chosen_among(DEVICES, choice)


def test_a_queue_without_devices_says_how_to_start_a_worker():
    with pytest.raises(IreebenchError, match="Start `ireebench lab worker`"):
        chosen_among([], Choice())


def failing_with(status):
    async def describe():
        raise RPCError("no", status, b"")

    return SimpleNamespace(get_workflow_handle=lambda _: SimpleNamespace(describe=describe))


async def test_a_follower_waits_for_a_server_that_is_down_and_not_for_one_that_refuses_it():
    down = failing_with(RPCStatusCode.UNAVAILABLE)
    assert await follow._status(down, "job") == WorkflowExecutionStatus.RUNNING
    with pytest.raises(RPCError):
        await follow._status(failing_with(RPCStatusCode.UNAUTHENTICATED), "job")
