"""Where heavy work runs: within the controller's cores and memory, never beside a local timing."""

import copy
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import anyio
import msgspec

from ireebench_async.artifacts import child
from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, IreebenchError
from ireebench_async.support import controller, quiet
from ireebench_async.support.process import Completed, run_program
from ireebench_async.support.tasks import background

T = TypeVar("T")
# A function for `Workshop.call`, or MODULE:FUNCTION, so that its module is not imported.
ChildJob = Callable[..., object] | str
_BYTES_PER_JOB = 3 << 30
_PIP_SECONDS = 600
_FIRST_PROGRESS_SECONDS = 1
_LONGEST_PROGRESS_SECONDS = 15


def _jobs_that_fit() -> int:
    fit_in_memory = controller.memory_bytes() // _BYTES_PER_JOB
    return max(1, min(controller.cores(), fit_in_memory))


def _reported_in(folder: Path) -> str:
    if not (folder / child.PROGRESS).exists():
        return ""
    return (folder / child.PROGRESS).read_text()


class JobCrashed(CaseError):
    """Its process died, where a job that fails says why."""


class LoggedError(CaseError):
    """It can also be told in a few words, as one of several failures."""

    def __init__(self, cause: Cause, message: str, brief: str, log: Path) -> None:
        super().__init__(cause, message)
        self.brief = brief
        self.log = log


class NotForeseeable(IreebenchError):
    """A dry run has come to work that it does not do."""


class Workshop:
    """Runs at most `jobs` programs at once, each for `timeout` seconds. `say` is told progress."""

    def __init__(
        self,
        cache: Cache | None = None,
        *,
        timeout: float = 1800,
        jobs: int | None = None,
        say: Callable[[str], None] = lambda _: None,
        warn: Callable[[str], None] | None = None,
    ) -> None:
        self.warn = warn or (lambda text: say(f"warning: {text}"))
        self.cache = cache or Cache(warn=self.warn)
        self.timeout = timeout
        self.say = say
        self.jobs = jobs or _jobs_that_fit()
        self.is_dry = False  # then it only reads what is on this machine already
        self._slots = anyio.Semaphore(self.jobs)
        self._warnings: set[str] = set()

    def with_timeout(self, seconds: float) -> "Workshop":
        """It shares this one's cache and slots."""
        hurried = copy.copy(self)
        hurried.timeout = min(self.timeout, seconds)
        return hurried

    def warning_through(self, warn: Callable[[str], None]) -> "Workshop":
        """It shares this one's cache and slots."""
        other = copy.copy(self)
        other.warn = warn
        return other

    def warn_once(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            self.warn(text)

    def begin(self, heavy_work: str | None = None) -> None:
        """Call it before a download, an import or a compile."""
        if self.is_dry:
            raise NotForeseeable
        if heavy_work:
            self.say(heavy_work)

    @asynccontextmanager
    async def busy(self) -> AsyncIterator[None]:
        """Hold one of the job slots, once no local timing is under way."""
        async with self._slots, quiet.working(self.say):
            yield

    def showing_progress(self, so_far: Callable[[], str]) -> AbstractAsyncContextManager[None]:
        """Says it now and then while the block runs, ever less often, so that a log stays short."""

        async def show() -> None:
            seconds = _FIRST_PROGRESS_SECONDS
            while True:
                await anyio.sleep(seconds)
                if text := so_far():
                    self.say(text)
                seconds = min(seconds + 1, _LONGEST_PROGRESS_SECONDS)

        return background(show)

    async def download(
        self, argv: Sequence[str | Path], *, timeout: float, cwd: Path | None = None
    ) -> Completed:
        """It needs no core of its own, but costs enough of one to spoil a local timing."""
        self.begin()
        async with quiet.working(self.say):
            return await run_program(argv, timeout=timeout, cwd=cwd)

    async def download_wheels(self, folder: Path, *arguments: str) -> Completed:
        """Through pip, so that the user's own index and proxy settings apply."""
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--retries=1"]
        return await self.download([*pip, "-d", str(folder), *arguments], timeout=_PIP_SECONDS)

    async def run(
        self,
        argv: Sequence[str | Path],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Completed:
        async with self.busy():
            return await run_program(argv, timeout=self.timeout, cwd=cwd, env=env)

    async def call(
        self, job: ChildJob, folder: Path, shape: type[T], cause: Cause, /, **arguments: object
    ) -> T:
        """Run `job(**arguments)` in a process of its own, with `folder` as its working folder.

        Model libraries are large and can crash. This keeps their memory and their signals out of
        the sweep. `job` is any module-level function, which the process imports by its name. The
        arguments and the result, of the type `shape`, travel as JSON. Whatever the job raises
        becomes a `CaseError` with `cause`.
        """
        if not isinstance(job, str):
            job = f"{job.__module__}:{job.__qualname__}"
        module, name = job.split(":")
        assert name.isidentifier(), f"{job} is not a module-level function"
        (folder / child.REQUEST).write_bytes(msgspec.json.encode(arguments))
        # -P keeps the working folder off the import path, so no file there can shadow a package.
        argv = [sys.executable, "-P", "-m", child.__name__, module, name]
        if cause == Cause.DOWNLOAD:
            async with self.showing_progress(partial(_reported_in, folder)):
                done = await self.download(argv, timeout=self.timeout, cwd=folder)
        else:
            done = await self.run(argv, cwd=folder)
        if (folder / child.ERROR).exists():
            raise CaseError(cause, (folder / child.ERROR).read_text())
        if done.status:
            raise JobCrashed(cause, f"{name.replace('_', ' ')} {done.problem}")
        return msgspec.json.decode((folder / child.REPLY).read_bytes(), type=shape)
