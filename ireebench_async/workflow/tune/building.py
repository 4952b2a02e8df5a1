"""Compiling a search's candidates, and writing down how to see a failure again."""

import mmap
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio.to_thread
from msgspec.structs import replace

from ireebench_async.artifacts.compiler import plain_command
from ireebench_async.artifacts.fitting import early_feed, fitted_source
from ireebench_async.artifacts.targets import compile_flags
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Case, digest_of
from ireebench_async.core.cause import Cause, Failure
from ireebench_async.core.errors import CaseError
from ireebench_async.core.events import Reporter
from ireebench_async.core.secrets import without_secrets
from ireebench_async.core.text import file_name
from ireebench_async.core.tuning import Candidate, Trial
from ireebench_async.runtime.base import Order
from ireebench_async.runtime.iree.prepare import Built, build_case
from ireebench_async.support.files import write_atomically
from ireebench_async.support.process import TIMED_OUT, describe_status
from ireebench_async.sweep.job import prepare_job
from ireebench_async.tuning.menu import Circumstances
from ireebench_async.tuning.saved import suite_text
from ireebench_async.tuning.sites import Bench, Site
from ireebench_async.workflow.tune.context import Tuning

_LARGE_MODULE_BYTES = 32 << 20
_KERNEL_NAME = re.compile(rb"_dispatch_\d+_([a-z]\w{0,60})")
# How the compiler and the tools refuse a flag, or a value, that they do not have.
_NO_SUCH_FLAG = re.compile(
    r"Unknown command line argument|Cannot find option named|flag '.*' not recognized"
)


@dataclass(frozen=True)
class Entrant:
    """A candidate that is built."""

    candidate: Candidate
    built: Built
    fingerprint: str  # on the site's first bench
    compile_command: str

    def trial(self, **fields: object) -> Trial:
        bare = Trial(
            candidate=self.candidate,
            outcome="measured",
            fingerprint=self.fingerprint,
            compile_command=self.compile_command,
        )
        return replace(bare, **fields)


async def _compile_command(workshop: Workshop, case: Case) -> str:
    assert case.target
    flags = compile_flags(case.target, case.variant, case.model.compile_flags)
    feed = await early_feed(workshop, case.model, case.iree_build)
    argv = await plain_command(workshop, case.model, flags, case.iree_build, feed)
    return shlex.join([*argv, "-o", f"{file_name(case.model.name)}.vmfb"])


async def build(tuning: Tuning, site: Site, candidate: Candidate, workshop: Workshop) -> Entrant:
    """Raises `CaseError`."""
    bench = site.benches[0]
    case = site.case_for(bench, candidate)
    job = await prepare_job(Order(workshop, case, bench.device, bench.profile))
    built = await build_case(workshop, case)
    module = built.compiled
    if module.compiled_at > tuning.started and built.file_bytes > _LARGE_MODULE_BYTES:
        tuning.losers.add(module.digest)
    if module.route:
        case = replace(case, model=replace(case.model, export=module.route))
    return Entrant(candidate, built, job.recipe.fingerprint, await _compile_command(workshop, case))


async def build_or_lose(
    tuning: Tuning, site: Site, candidate: Candidate, seconds: float
) -> Entrant | Trial:
    workshop = tuning.workshop.with_timeout(seconds)
    workshop.say = partial(Reporter(tuning.folder.emit).note, "debug")  # its trial says enough
    try:
        return await build(tuning, site, candidate, workshop)
    except CaseError as error:
        failure = error.failure
    bench = site.benches[0]
    command = None
    flags = []
    if describe_status(TIMED_OUT) in failure.message:
        flags = [f"--compile-timeout={workshop.timeout:g}"]
    if failure.cause == Cause.COMPILE:
        command = await _compile_command(tuning.workshop, site.case_for(bench, candidate))
    trial = Trial(candidate=candidate, outcome="failed", compile_command=command)
    return as_loss(tuning, site, bench, trial, failure, *flags)


def as_loss(
    tuning: Tuning, site: Site, bench: Bench, trial: Trial, failure: Failure, *flags: str
) -> Trial:
    """With a suite in the run's folder that holds this candidate alone, to run with `flags`."""
    trial = replace(trial, cause=failure.cause.value, error=without_secrets(failure.message))
    if failure.is_skip or _NO_SUCH_FLAG.search(failure.message):
        return replace(trial, outcome="unfit")
    entry = site.entry_for(trial.candidate, "failing")
    if bench.default.gpu is not None:
        entry = replace(entry, matrix=replace(entry.matrix, gpus=(bench.default.gpu,)))
    path = tuning.path / "failed" / f"{digest_of(entry, bench.name)[:8]}.toml"
    text = suite_text([(entry, "")], [f"On {bench.device.name}: {trial.error}"], path.parent)
    write_atomically(path, without_secrets(text))
    command = [*run_command(tuning, path), "--device", bench.device.name, *flags]
    return replace(trial, outcome="failed", command=shlex.join(command))


def run_command(tuning: Tuning, suite: Path) -> list[str]:
    """With the flags that a suite file cannot hold."""
    words = ["ireebench", "run", str(suite)]
    if tuning.options.devices_file:
        words += ["--devices-file", tuning.options.devices_file]
    if tuning.request.suite.iree_build:
        words += ["--iree-build", tuning.request.suite.iree_build]
    return words


def _kernels_in(module: Path) -> set[str]:
    with module.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return {name.decode() for name in _KERNEL_NAME.findall(data)}


async def _can_be_made_static(workshop: Workshop, case: Case) -> bool:
    """Some formats are always compiled for the sizes that they are fed."""
    with suppress(CaseError):
        feed = await early_feed(workshop, case.model, case.iree_build)
        as_it_is = await fitted_source(workshop, case.model, feed)
        static = await fitted_source(workshop, replace(case.model, static=True), feed)
        return static.digest != as_it_is.digest
    return False


async def circumstances(
    tuning: Tuning, site: Site, default: Entrant, *, is_checked: bool
) -> Circumstances:
    module = tuning.workshop.cache.blob(default.built.compiled.digest)
    async with tuning.workshop.busy():
        kernels = await anyio.to_thread.run_sync(_kernels_in, module)
    return Circumstances(
        tuning.compiler_flags,
        kernels,
        has_dynamic_sizes=await _can_be_made_static(tuning.workshop, site.default),
        # Its error could not be told.
        allows_lower_precision=tuning.options.allow_precision and is_checked,
    )
