import anyio
import pytest
from anyio.lowlevel import checkpoint

from ireebench_async.core.errors import DeviceLost, UsageError
from ireebench_async.support.tasks import Once, Signal, background, cleanup, gather, task_group


async def fail(error):
    raise error


async def test_an_expected_error_comes_out_of_nested_groups_as_itself():
    with pytest.raises(DeviceLost):
        async with task_group(), anyio.create_task_group() as inner:
            inner.start_soon(fail, DeviceLost())


async def test_a_bug_is_never_hidden_behind_an_expected_error():
    with pytest.raises(ExceptionGroup) as raised:
        await gather(fail, [DeviceLost(), KeyError()])
    assert raised.group_contains(KeyError)


async def test_results_are_in_the_order_of_the_items():
    async def after_turns(count):
        for _ in range(count):
            await checkpoint()
        return count

    assert await gather(after_turns, [3, 1, 2]) == [3, 1, 2]


async def test_background_work_ends_with_its_block():
    with anyio.fail_after(30):
        async with background(anyio.sleep_forever):
            await checkpoint()


async def test_an_error_in_the_background_ends_the_block():
    with pytest.raises(DeviceLost), anyio.fail_after(30):
        async with background(lambda: fail(DeviceLost())):
            await anyio.sleep_forever()


async def test_a_cleanup_runs_though_cancelled_and_forgives_a_dead_device():
    steps = []
    with anyio.CancelScope() as scope:
        scope.cancel()
        with cleanup(30):
            await checkpoint()
            steps.append("undone")
            raise DeviceLost
    assert steps == ["undone"]


async def test_work_is_done_once_for_each_key_however_many_ask():
    once = Once()
    started = []

    async def ask(key):
        async def work():
            started.append(key)
            await checkpoint()
            return key.upper()

        return await once(key, work)

    assert await gather(ask, "aaba") == ["A", "A", "B", "A"]
    assert sorted(started) == ["a", "b"]


async def test_an_expected_error_is_remembered_and_a_bug_is_not():
    once = Once()
    with pytest.raises(KeyError):
        await once("key", lambda: fail(KeyError()))
    with pytest.raises(UsageError, match="first"):
        await once("key", lambda: fail(UsageError("first")))
    with pytest.raises(UsageError, match="first"):
        await once("key", lambda: fail(UsageError("second")))


async def test_a_signal_wakes_all_who_wait_and_is_not_kept_for_later():
    signal = Signal()
    woken = []

    async def wait(name):
        await signal.wait()
        woken.append(name)

    signal.notify()
    async with task_group() as group:
        group.start_soon(wait, "a")
        group.start_soon(wait, "b")
        await anyio.sleep(0.01)
        assert woken == []
        signal.notify()
    assert sorted(woken) == ["a", "b"]
