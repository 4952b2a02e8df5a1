"""A job on a held device, as a study sees it."""

from collections.abc import Sequence
from shlex import quote

from ireebench_async.core.hardware import Gpu
from ireebench_async.device.launch import Observed, Setup, timed_launch
from ireebench_async.device.session import Session
from ireebench_async.instruments.base import Instrument, Observation
from ireebench_async.instruments.rig import Rig
from ireebench_async.instruments.stopwatch import Stopwatch, moments_in
from ireebench_async.instruments.table import INSTRUMENTS
from ireebench_async.metrics.bench import Bench, Drill, Drilled, Unmeasurable
from ireebench_async.platforms.base import Root
from ireebench_async.runtime.table import HARNESSES
from ireebench_async.sweep.job import Job

_WATCHING = ("sensors", "gpu")  # not the memory's meter, which would come before the tool's start
_SLOWEST_THROTTLING = 5  # a drill may take so many times as long as planned, and then --timeout
_TOOLS_OWN = ("tool", "site", "glibc")  # roles of bundles


class JobBench(Bench):
    def __init__(self, session: Session, job: Job, gpu: Gpu | None, *, is_paired: bool) -> None:
        self._session = session
        self._job = job
        self._harness = HARNESSES[job.recipe.harness]
        self.placement = session.placement(job.recipe.cpus, gpu)
        self.latency_ns = min(job.latencies)
        self.is_paired = is_paired
        self.has_own_workdir = bool(session.device.workdir)
        self.load_caveats: tuple[str, ...] = ()
        if self._harness.driller:
            self.load_caveats = self._harness.driller.load_caveats
        self.observations: list[Observation] = []  # of each drill
        self.files = [bundle.path(name) for bundle in job.bundles for name in bundle.files]

    def largest_file(self) -> tuple[str, int]:
        sizes = {
            bundle.path(name): size
            for role, bundle in self._job.recipe.bundles.items()
            if role not in _TOOLS_OWN
            for name, size in self._session.store.sizes(bundle).items()
        }
        return max(sizes.items(), key=lambda item: item[1])

    def wants(self, metric: str) -> bool:
        """A pair takes many samples, and so only what it is judged by."""
        return not self.is_paired or metric in self._job.case.metrics

    async def _launch(
        self, argv: Sequence[str], instruments: Sequence[Instrument], seconds: float
    ) -> Observed:
        recipe = self._job.recipe
        timeout = self._session.settings.timeout + _SLOWEST_THROTTLING * seconds
        setup = Setup(Rig(instruments, self.placement), timeout)
        key = self._job.case.key
        return await timed_launch(self._session, key, argv, recipe.cpus, recipe.env, setup=setup)

    async def drill(self, drill: Drill, instruments: Sequence[Instrument] = ()) -> Drilled:
        harness = self._harness
        driller = harness.driller
        if not driller:
            raise Unmeasurable(f"{harness.title} only tells a mean latency")
        stopwatch = Stopwatch(driller.cues)
        argv = stopwatch.starting(driller.command(self._job.recipe, drill))
        watching = [INSTRUMENTS[name] for name in _WATCHING]
        seconds = drill.stretches * drill.calls * self.latency_ns / 1e9
        with harness.named_in_errors():
            observed = await self._launch(argv, [*watching, *instruments, stopwatch], seconds)
            calls = driller.read(observed.done, drill)
        self.observations.append(observed.observation)
        return Drilled(calls, moments_in(observed.observation), observed.observation)

    async def rest(self, seconds: float, instruments: Sequence[Instrument]) -> Observation:
        observed = await self._launch(["sleep", f"{seconds:.2f}"], instruments, seconds)
        return observed.observation

    async def ask(self, script: str) -> str:
        session = self._session
        whole = f"cd {quote(session.store.scratch)} || exit\n{script}"
        return (await session.transport.run(whole, timeout=session.settings.timeout)).text

    async def root(self, *, may_prompt: bool) -> Root | None:
        return await self._session.changes.root(may_prompt=may_prompt)
