"""From a process's start until it is ready, with its files cached and not; and its first call."""

from collections.abc import Sequence

from ireebench_async.core.result import Studied
from ireebench_async.metrics.base import Findings, Sample, Study, Time
from ireebench_async.metrics.bench import NO_CLOCK, Bench, Drill, Drilled, Unmeasurable
from ireebench_async.platforms.base import Eviction
from ireebench_async.support.scripts import Script
from ireebench_async.transport.shell import words

LOAD = "load_ns"
COLD_LOAD = "cold_load_ns"
FIRST_CALL = "first_call_ns"
_IS_UNCACHED = Script(__file__, "is_uncached.sh")
_EVICTED = "evicted"
_AT_ONCE = 0.005  # seconds between two lines
_LARGEST_OFFSET = 2**31 - 1  # mksh counts in 32 bits


def load_ns(drilled: Drilled) -> float:
    """Raises `Unmeasurable`."""
    moments = drilled.moments
    if not moments:
        raise Unmeasurable(NO_CLOCK)
    ready = moments.ready
    # Some programs print nothing until their end, and a wrapper may hold back what they do print.
    if moments.done and (not ready or moments.done - ready < _AT_ONCE):
        calls = drilled.calls
        before_calls = moments.done - calls.seconds - calls.unlisted_seconds
        ready = min(before_calls, ready or before_calls)
    if not ready or ready <= moments.start:
        raise Unmeasurable("the tool's output does not show when it was ready")
    return (ready - moments.start) * 1e9


async def _evict(bench: Bench, way: Eviction) -> bool:
    command = words(["sh", "-c", f"{way.script}\necho {_EVICTED}", "sh", *bench.files])
    if way.needs_root:
        root = await bench.root(may_prompt=False)
        if not root:
            return False
        command = root.wrap(command)
    return _EVICTED in (await bench.ask(command)).split()


async def _is_uncached(bench: Bench) -> bool:
    path, size = bench.largest_file()
    command = words(["sh", "-c", _IS_UNCACHED.text, "sh", path, min(size, _LARGEST_OFFSET)])
    return "uncached" in (await bench.ask(command)).split()


async def _make_cold(bench: Bench) -> None:
    """Raises `Unmeasurable` unless the files are known to have left the page cache."""
    platform = bench.placement.platform
    for way in platform.evictions:
        if not await _evict(bench, way):
            continue
        if way.is_vouched_for and not bench.has_own_workdir:
            return
        # A file system in memory takes the request, and keeps the files. The check reads some in.
        if await _is_uncached(bench) and await _evict(bench, way):
            return
    raise Unmeasurable(f"the files could not be shown to leave memory: {platform.eviction_advice}")


class Load(Study):
    name = "load"
    metrics = (
        Time(LOAD, "load time", margin=0.10),
        Time(COLD_LOAD, "cold load time", margin=0.20),
        Time(FIRST_CALL, "first call", margin=0.15),
    )

    def __init__(self) -> None:
        self._why_never_cold: str | None = None
        self._caveats: tuple[str, ...] = ()

    async def take(self, bench: Bench) -> Sample:
        self._caveats = bench.load_caveats
        sample = Sample()
        if bench.wants(COLD_LOAD):
            await self._add_cold_load(bench, sample)
        calls = (await bench.drill(Drill(stretches=1))).calls
        if calls.no_first_call:
            sample.absent[FIRST_CALL] = calls.no_first_call
        else:
            sample.metrics[FIRST_CALL] = calls.first_call_ns or calls.stretches[0].latency_ns
        try:
            sample.metrics[LOAD] = load_ns(await bench.drill(Drill()))
        except Unmeasurable as why:
            sample.absent[LOAD] = str(why)
        return sample

    async def _add_cold_load(self, bench: Bench, sample: Sample) -> None:
        if not self._why_never_cold:
            try:
                await _make_cold(bench)
                sample.metrics[COLD_LOAD] = load_ns(await bench.drill(Drill()))
                await bench.drill(Drill(stretches=1))  # some weights are only read by a call
                return
            except Unmeasurable as why:
                self._why_never_cold = str(why)
        sample.absent[COLD_LOAD] = self._why_never_cold

    def conclude(self, samples: Sequence[Sample]) -> Findings:
        return Findings(self.medians(samples), Studied(notes=self._caveats))


STUDY: type[Study] = Load
