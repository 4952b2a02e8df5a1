"""A lane measures one thing at a time: a phone, a host's CPU, or one GPU."""

import dataclasses
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from statistics import median

from msgspec.structs import replace

from ireebench_async.core.case import Bundle
from ireebench_async.core.cause import Cause, Failure, controller_failure
from ireebench_async.core.errors import CaseError
from ireebench_async.core.events import CaseStarted, Compared, Launched
from ireebench_async.core.hardware import Gpu
from ireebench_async.core.result import Launch, Result
from ireebench_async.device.launch import Observed, timed_launch
from ireebench_async.device.session import Session
from ireebench_async.instruments.memory import peak_bytes
from ireebench_async.metrics.base import Study
from ireebench_async.metrics.table import STUDIES, read_metrics
from ireebench_async.record.ceiling import share_of_ceiling
from ireebench_async.runtime.base import Timing
from ireebench_async.runtime.table import HARNESSES, runtime_of
from ireebench_async.support import log
from ireebench_async.sweep import pairing, sampling
from ireebench_async.sweep.board import Board
from ireebench_async.sweep.context import Sweep
from ireebench_async.sweep.expectations import held_to_its_suite
from ireebench_async.sweep.explain import explain, wanted_tracer
from ireebench_async.sweep.job import Job, Progress, Work
from ireebench_async.sweep.ledger import Finished, Released
from ireebench_async.sweep.results import measured, passed, unmeasured
from ireebench_async.sweep.steadiness import Steadiness
from ireebench_async.sweep.studying import Student
from ireebench_async.sweep.supply import DURATIONS
from ireebench_async.sweep.trial import try_out
from ireebench_async.sweep.verify import prove_tools, verify

_MOST_REPAIRS = 2  # a wipe that is still going on takes the first one's files too
_MOST_FRESH_STARTS = 3
_TRACE_CUT_SHORT = "the device was lost, or the sweep stopped, before the capture ended"


def _why_uncounted(job: Job) -> Failure:
    if job.launches:
        return Failure(Cause.DEVICE, f"every launch was throttled: {job.launches[-1].throttled}")
    return Failure(Cause.STOPPED, "its partner in the pair failed")


class Lane:
    def __init__(self, name: str, sweep: Sweep, session: Session, board: Board) -> None:
        self._name = name
        self._sweep = sweep
        self._settings = sweep.settings
        self._session = session
        self._device = session.device
        self._board = board
        self._steadiness = Steadiness(session)
        self._student = Student(session, self._steadiness)
        self._tools_are_proved = False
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

    def _gpu(self, job: Job) -> Gpu | None:
        return self._session.profile.gpu_at(job.case.gpu)

    def _fail(self, job: Job, failure: Failure) -> None:
        if failure.cause == Cause.BUSY:
            failure = replace(failure, excused=self._settings.skip_busy)
        result = unmeasured(job.case, self._device, self._settings, failure, job)
        self._board.record(Finished(result))

    @contextmanager
    def _blaming(self, job: Job) -> Iterator[None]:
        """What goes wrong in here costs this job alone."""
        self.current = job
        try:
            with log.bound(case=job.case.key):
                yield
        except CaseError as error:
            self._fail(job, error.failure)
        except OSError as error:
            self._fail(job, controller_failure(error))
        self.current = None

    async def _with_repair(self, step: Callable[[], Awaitable[None]], files: list[Bundle]) -> None:
        """A step that fails is tried again if its files turn out to be damaged on the device."""
        for _ in range(_MOST_REPAIRS):
            try:
                await step()
            except CaseError:
                if not await self._session.store.repair(files):
                    raise
            else:
                return
        await step()

    async def _measure(self, work: Work) -> None:
        session = self._session
        if work.is_moot and len(self._open(work)) == 2:
            self._call_same(work)
            return
        await self._stock(work)
        async with AsyncExitStack() as files:
            for job in list(work.jobs):
                with self._blaming(job):
                    await self._prove_tools(job)
                    await files.enter_async_context(session.store.holding(job.bundles))
            if not work.is_timed:
                await self._try_out(work)
                return
            # Held for the whole group, so that no compile warms the machine between launches.
            async with session.undisturbed():
                session.report.state("running")
                for job in self._open(work):
                    with self._blaming(job):
                        await self._begin(job)
                if work.paired:
                    await self._sample_pairs(work)
                else:
                    await self._sample(work)
                await self._study(work)
            await self._conclude(work)

    async def _stock(self, work: Work) -> None:
        """Between two groups a push disturbs nothing, so the next ones' files go along."""
        store = self._session.store
        if store.lacks(work.bundles):
            # In a pool, a twin will take most of those.
            later = () if self._device.pool else self._board.ledger.upcoming(self._device.name)
            await store.stock(work.bundles, (bundle for each in later for bundle in each.bundles))

    async def _try_out(self, work: Work) -> None:
        self._session.report.state("running")
        for job in self._open(work):
            with self._blaming(job):
                await self._begin(job)
                await self._with_repair(partial(try_out, self._session, job), job.bundles)
        self._compare(work)
        for job in self._open(work):
            self._record(job, passed(job, self._device, self._session.profile, self._settings))

    def _compare(self, work: Work) -> None:
        if not work.paired or len(self._open(work)) < 2:
            return
        for metric in pairing.judged_metrics(work.jobs):
            comparison = pairing.comparison_of(work.jobs, metric, self._device.name, self._settings)
            self._sweep.emit(Compared(comparison, device=self._device.name))

    def _call_same(self, work: Work) -> None:
        name = self._device.name
        for metric in pairing.judged_metrics(work.jobs):
            self._sweep.emit(Compared(pairing.same_bytes(work.jobs, metric, name), device=name))
        for job in self._open(work):
            self._fail(
                job, Failure(Cause.SAME_BYTES, "both sides have the same bytes and settings")
            )

    async def _prove_tools(self, job: Job) -> None:
        if job.proof and not self._tools_are_proved:
            await prove_tools(self._session, self._sweep.workshop, job.proof)
            self._tools_are_proved = True

    async def _begin(self, job: Job) -> None:
        job.started = job.started or time.time()
        self._sweep.emit(CaseStarted(job.case.key, device=self._device.name))
        gpu = self._gpu(job)
        if gpu:
            await self._steadiness.sharing.wait(gpu)
        if job.check:
            check = partial(verify, self._session, self._sweep.workshop, job)
            await self._with_repair(check, [*job.bundles, *job.check.tool.bundles.values()])

    def _unsampled(self, work: Work) -> list[Job]:
        jobs = self._open(work)
        if self._settings.race:
            jobs = sampling.still_racing(jobs)
        return [job for job in jobs if not sampling.is_sampled(job, self._settings)]

    async def _sample(self, work: Work) -> None:
        while jobs := self._unsampled(work):
            await self._round(jobs)
            self._keep_to_one_cap(work)

    async def _sample_pairs(self, work: Work) -> None:
        whole_pairs = min(len(job.launches) for job in work.jobs)
        for job in work.jobs:  # half a pair from before a reconnect has no partner
            del job.launches[whole_pairs:]
        while len(self._open(work)) == 2 and not pairing.is_decided(work.jobs, self._settings):
            await self._round(work.jobs)
            self._keep_to_one_cap(work)

    def _keep_to_one_cap(self, work: Work) -> None:
        """Launches under different caps are not of one thing, so the whole group starts again."""
        jobs = self._open(work)
        if len({launch.cap for job in jobs for launch in job.counted}) < 2:
            return
        self._session.report.note("info", "a cap has changed, so these cases start again")
        for job in jobs:
            job.start_afresh()
            if job.fresh_starts > _MOST_FRESH_STARTS:
                self._fail(job, Failure(Cause.DEVICE, "the caps on its clocks kept changing"))

    async def _round(self, jobs: list[Job]) -> None:
        """One launch of each, in random order, so that drift favours none."""
        for job in random.sample(jobs, len(jobs)):
            waited = await self._steadiness.wait(job.recipe.cpus, self._gpu(job))
            with self._blaming(job):
                await self._with_repair(partial(self._add_launch, job, waited), job.bundles)

    def _owed_samples(self, work: Work, study: type[Study]) -> dict[Job, Progress]:
        owed = {
            job: progress
            for job in self._open(work)
            for progress in job.studies
            if isinstance(progress.study, study) and job.counted
        }
        if not work.paired:
            is_done = partial(sampling.is_studied, settings=self._settings)
            return {job: progress for job, progress in owed.items() if not is_done(progress)}
        if len(owed) < 2:
            return {}
        whole_pairs = min(len(progress.samples) for progress in owed.values())
        for progress in owed.values():  # half a pair from before a reconnect has no partner
            del progress.samples[whole_pairs:]
        if pairing.is_decided(work.jobs, self._settings, study):
            return {}
        return owed

    async def _study(self, work: Work) -> None:
        """In turns, as launches are."""
        for study in STUDIES.values():
            while owed := self._owed_samples(work, study):
                for job in random.sample(list(owed), len(owed)):
                    gpu = self._gpu(job)
                    await self._steadiness.wait(job.recipe.cpus, gpu)
                    if not owed[job].samples:
                        self._session.report.note("info", f"measuring {study.name}", job.case.key)
                    step = partial(
                        self._student.add_sample, job, owed[job], gpu, is_paired=work.paired
                    )
                    with self._blaming(job):
                        await self._with_repair(step, job.bundles)

    async def _time(self, job: Job) -> tuple[Timing, Observed]:
        recipe = job.recipe
        harness = HARNESSES[recipe.harness]
        argv = harness.command(recipe, self._session.timing_settings)
        with harness.named_in_errors():
            observed = await timed_launch(
                self._session, job.case.key, argv, recipe.cpus, recipe.env, gpu=self._gpu(job)
            )
            return harness.read(observed.done), observed

    async def _add_launch(self, job: Job, waited: float) -> None:
        gpu = self._gpu(job)
        sharing = self._steadiness.sharing
        if gpu and sharing.has_company:
            await sharing.wait(gpu)
        timing, observed = await self._time(job)
        observation = observed.observation
        judgement = self._steadiness.judge(observation, job.recipe.cpus, gpu)
        sample = Launch(
            latency_ns=timing.latency_ns,
            cpu_time_ns=timing.cpu_time_ns,
            peak_memory_bytes=peak_bytes(observation),
            seconds=round(observed.seconds, 3),
            waited_seconds=round(waited, 2),
            before=observation.before,
            after=observation.after,
            gpu=observation.gpu,
            other_load=observation.other_load,
            pinned=judgement.pin.is_held,
            throttled=judgement.throttled,
            metrics=read_metrics(observation.metrics | timing.reported),
            cap=judgement.cap,
            first_over_last=timing.first_over_last,
            repetitions_ns=timing.repetitions_ns,
        )
        job.has_unread_pin |= judgement.pin.is_unread
        job.screen = self._session.screen
        job.note(*timing.notes)
        if gpu:
            job.note(*(f"{holder} held the GPU, but was idle" for holder in sharing.idle_holders))
        job.launches.append(sample)
        job.spent += observed.seconds
        job.last = timing if self._settings.keep_raw else dataclasses.replace(timing, raw=None)
        self._sweep.emit(Launched(job.case.key, sample, device=self._device.name))

    async def _conclude(self, work: Work) -> None:
        for job in self._open(work):
            if not job.counted:
                self._fail(job, _why_uncounted(job))
        self._compare(work)
        try:
            for job in self._open(work):
                await explain(self._sweep, self._session, job)
                self._finish(job)
        finally:  # the timings are whole, whatever interrupts a trace
            for job in self._open(work):
                if wanted_tracer(job, self._settings) and not job.trace:
                    job.trace_error = _TRACE_CUT_SHORT
                if self._settings.timeline and "timeline" in runtime_of(job.case).explainers:
                    job.timeline_error = _TRACE_CUT_SHORT
                self._finish(job)

    def _finish(self, job: Job) -> None:
        cache = self._sweep.workshop.cache
        profile = self._session.profile
        latency = median(job.latencies)
        ceiling = share_of_ceiling(
            cache, job.case, profile, self._gpu(job), latency, job.provenance.llm
        )
        result = measured(job, self._device, profile, self._settings)
        self._record(job, replace(result, ceiling=ceiling))

    def _record(self, job: Job, result: Result) -> None:
        self._board.record(Finished(held_to_its_suite(result, job.case, self._settings)))
        if self._device.pool:
            self._sweep.workshop.cache.remember(DURATIONS, job.case.key, time.time() - job.started)
