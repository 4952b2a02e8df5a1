"""A lane measures one thing at a time: a phone, a host's CPU, or one GPU."""

import dataclasses
import random
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from statistics import median

from msgspec.structs import replace

from ireebench_async.artifacts.tools import GLIBC_FLAVOUR
from ireebench_async.core.cause import Cause, Failure
from ireebench_async.core.errors import CaseError
from ireebench_async.core.events import CaseStarted, Compared, Launched
from ireebench_async.core.result import Comparison, Launch, Result
from ireebench_async.device.launch import launch
from ireebench_async.device.selection import matches
from ireebench_async.device.session import Session
from ireebench_async.instruments.memory import peak_bytes
from ireebench_async.record.ceiling import share_of_ceiling
from ireebench_async.runtime.harnesses import HARNESSES
from ireebench_async.sweep import sampling
from ireebench_async.sweep.board import Board
from ireebench_async.sweep.context import Sweep
from ireebench_async.sweep.dispatches import profile_dispatches
from ireebench_async.sweep.job import Job, Work
from ireebench_async.sweep.ledger import Finished, Released
from ireebench_async.sweep.results import measured, unmeasured
from ireebench_async.sweep.steadiness import Steadiness
from ireebench_async.sweep.supply import DURATIONS
from ireebench_async.sweep.tracy import capture_trace
from ireebench_async.sweep.verify import prove_tools, verify


class Lane:
    def __init__(self, name: str, sweep: Sweep, session: Session, board: Board) -> None:
        self._name = name
        self._sweep = sweep
        self._settings = sweep.settings
        self._session = session
        self._device = session.device
        self._board = board
        self._steadiness = Steadiness(session)
        self._proved = False
        self.current: Job | None = None  # the suspect, if the device goes down now

    async def run(self) -> None:
        """Until the device has nothing left, or is lost."""
        while work := await self._board.claim(self._device.name, self._name):
            try:
                await self._measure(work)
            finally:
                self._board.record(Released(self._device.name, work))

    def _open(self, work: Work) -> list[Job]:
        return [job for job in work.jobs if self._board.ledger.is_open(job.case.key)]

    def _end(self, result: Result) -> None:
        self._board.record(Finished(result))

    @contextmanager
    def _blaming(self, job: Job) -> Iterator[None]:
        """What goes wrong in here costs this job alone."""
        self.current = job
        try:
            yield
        except CaseError as error:
            self._end(unmeasured(job.case, self._device, self._settings, error.failure, job))
        self.current = None

    async def _measure(self, work: Work) -> None:
        session, first = self._session, work.jobs[0]
        if first.recipe.flavour == GLIBC_FLAVOUR and first.case.target and not self._proved:
            await prove_tools(session, self._sweep.workshop, first.case)
            self._proved = True
        async with AsyncExitStack() as files:
            for job in work.jobs:
                with self._blaming(job):
                    await files.enter_async_context(session.store.holding(job.bundles))
            async with session.undisturbed():
                session.report.state("running")
                for job in self._open(work):
                    with self._blaming(job):
                        await self._begin(job)
                await (self._sample_pairs(work) if work.paired else self._sample(work))
            await self._conclude(work)

    async def _begin(self, job: Job) -> None:
        job.started = job.started or time.time()
        self._sweep.emit(CaseStarted(job.case.key, device=self._device.name))
        if gpu := job.gpu(self._session.profile):
            await self._steadiness.wait_for_gpu(gpu)
        try:
            await verify(self._session, self._sweep.workshop, job)
        except CaseError:
            if not job.check or not await self._session.store.repair(
                [*job.bundles, *job.check.tool.bundles.values()]
            ):
                raise
            job.verified = None
            await verify(self._session, self._sweep.workshop, job)

    async def _sample(self, work: Work) -> None:
        while unfinished := [
            job for job in self._open(work) if not sampling.is_sampled(job, self._settings)
        ]:
            await self._round(unfinished)

    async def _sample_pairs(self, work: Work) -> None:
        whole = min(len(job.launches) for job in work.jobs)
        for job in work.jobs:  # half a pair from before a reconnect has no partner
            del job.launches[whole:]
        while len(self._open(work)) == 2 and not sampling.is_decided(work.jobs, self._settings):
            await self._round(work.jobs)

    async def _round(self, jobs: list[Job]) -> None:
        """One launch of each, in random order, so that drift favours none."""
        for job in random.sample(jobs, len(jobs)):
            waited = await self._steadiness.wait()
            with self._blaming(job):
                try:
                    await self._launch(job, waited)
                except CaseError:
                    if not await self._session.store.repair(job.bundles):
                        raise
                    await self._launch(job, waited)

    async def _launch(self, job: Job, waited: float) -> None:
        recipe, gpu = job.recipe, job.gpu(self._session.profile)
        harness = HARNESSES[recipe.harness]
        try:
            seen = await launch(
                self._session,
                job.case.key,
                harness.command(recipe, self._settings),
                recipe.cpus,
                recipe.env,
                gpu=gpu,
            )
            timing = harness.read(seen.done)
        except CaseError as error:
            raise (
                error
                if error.cause == Cause.UNSUPPORTED
                else CaseError(error.cause, f"{harness.name} {error}")
            ) from None
        pinned, throttled = self._steadiness.judge(seen.observation, recipe.cpus, gpu)
        sample = Launch(
            latency_ns=timing.latency_ns,
            cpu_time_ns=timing.cpu_time_ns,
            peak_memory_bytes=peak_bytes(seen.observation),
            seconds=round(seen.seconds, 3),
            waited_seconds=round(waited, 2),
            before=seen.observation.before,
            after=seen.observation.after,
            gpu=seen.observation.gpu,
            other_load=seen.observation.other_load,
            pinned=pinned,
            throttled=throttled,
        )
        job.launches.append(sample)
        job.spent += seen.seconds
        job.last = timing if self._settings.keep_raw else dataclasses.replace(timing, raw=None)
        self._sweep.emit(Launched(job.case.key, sample, device=self._device.name))

    async def _conclude(self, work: Work) -> None:
        for job in self._open(work):
            if not job.counted:
                why = (
                    f"every launch was throttled: {job.launches[-1].throttled}"
                    if job.launches
                    else "its partner in the pair failed"
                )
                self._end(
                    unmeasured(
                        job.case,
                        self._device,
                        self._settings,
                        Failure(Cause.DEVICE if job.launches else Cause.STOPPED, why),
                        job,
                    )
                )
        if work.paired and len(self._open(work)) == 2:
            verdict, ratio = sampling.verdict_of(work.jobs, self._settings)
            a, b = (job.case.key for job in work.jobs)
            pairs = len(sampling.clean_pairs(work.jobs))
            found = Comparison(
                device=self._device.name,
                verdict=verdict,
                ratio=ratio,
                case=b,
                baseline=a,
                pairs=pairs,
            )
            self._sweep.emit(Compared(found, device=self._device.name))
        try:
            for job in self._open(work):
                await self._explain(job)
                self._finish(job)
        finally:  # the timings are whole, whatever interrupts a trace
            for job in self._open(work):
                if self._wants_trace(job) and not job.trace:
                    job.trace_error = (
                        "the device was lost, or the sweep stopped, before the capture ended"
                    )
                self._finish(job)

    def _finish(self, job: Job) -> None:
        profile = self._session.profile
        ceiling = share_of_ceiling(
            self._sweep.workshop.cache, job.case, profile, job.gpu(profile), median(job.latencies)
        )
        self._end(replace(measured(job, self._device, profile, self._settings), ceiling=ceiling))
        if self._device.pool:
            self._sweep.workshop.cache.remember(DURATIONS, job.case.key, time.time() - job.started)

    def _wants_trace(self, job: Job) -> bool:
        names = (job.case.key, job.case.model.name)
        return job.recipe.harness == "iree" and any(
            matches(n, pattern) for pattern in self._settings.trace for n in names
        )

    async def _explain(self, job: Job) -> None:
        report = self._session.report
        if self._settings.dispatches and job.recipe.harness == "iree":
            try:
                job.dispatches = await profile_dispatches(self._session, self._sweep.workshop, job)
            except CaseError as error:
                report.note("warning", f"no dispatch table: {error}", job.case.key)
        if self._wants_trace(job):
            told = set(self._sweep.mismatched_tracers.values())
            try:
                await capture_trace(self._session, self._sweep, job)
            except (CaseError, OSError) as error:
                job.trace_error = str(error)
                if job.trace_error not in told:
                    report.note("error", f"no trace: {error}", job.case.key)
