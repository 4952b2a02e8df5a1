"""Running a job of `in_torch` on a model: in a process of its own, with a deadline and a log."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from ireebench_async.artifacts.formats.base import Source
from ireebench_async.artifacts.formats.pytorch import timm_site
from ireebench_async.artifacts.formats.pytorch.environment import IN_TORCH, Environment
from ireebench_async.artifacts.workshop import JobCrashed, LoggedError, Workshop
from ireebench_async.core.case import Bundle, Model, digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.text import file_name, printable
from ireebench_async.support.files import write_atomically
from ireebench_async.support.process import TIMED_OUT, Completed, describe_status

T = TypeVar("T")
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
_NEEDS_TIMM = "needs-timm"
_PACKAGE_OF_MODULE = {"iree": "iree-turbine"}


class _Reply(Struct):
    value: msgspec.Raw = msgspec.Raw()
    error: str | None = None
    missing: str | None = None  # the module that could not be imported


@dataclass(frozen=True)
class Caller:
    workshop: Workshop
    model: Model
    source: Source
    main_name: str  # of the model's main file
    environment: Environment

    async def site(self) -> Bundle | None:
        """The wheels that an earlier job has shown this model to need."""
        is_needed = self.workshop.cache.recall(_NEEDS_TIMM, self.source.files_digest, bool)
        if is_needed and self._can_add_timm:
            return await timm_site.timm_site(self.workshop, self.environment)
        return None

    @property
    def _can_add_timm(self) -> bool:
        return self.environment.is_ours and "timm" not in self.environment.versions

    def _lay_out(self, folder: Path) -> Path:
        """Only the files that count in its digest are in sight, and no code of its own."""
        (folder / IN_TORCH.name).symlink_to(IN_TORCH)
        (folder / "model").mkdir()
        for name, path in {self.main_name: self.source.path, **self.source.files}.items():
            (folder / "model" / name).symlink_to(path.absolute())
        return Path("model", self.main_name)

    async def _run(self, job: str, folder: Path) -> tuple[Completed, _Reply | None]:
        site = await self.site()
        argv = [self.environment.python, "-m", IN_TORCH.name, job]
        if site:
            argv += [str(self.workshop.cache.blob(digest)) for digest in site.files.values()]
        (folder / "reply.json").unlink(missing_ok=True)
        done = await self.workshop.run(argv, cwd=folder, env=OFFLINE | {"PYTHONSAFEPATH": ""})
        if done.status or not (folder / "reply.json").exists():
            return done, None
        reply = msgspec.json.decode((folder / "reply.json").read_bytes(), type=_Reply)
        if reply.missing in timm_site.PACKAGES and self._can_add_timm and not site:
            self.workshop.cache.remember(_NEEDS_TIMM, self.source.files_digest, True)
            if await self.site():
                return await self._run(job, folder)
        return done, reply

    def _write_log(self, job: str, arguments: object, done: Completed) -> Path:
        tag = digest_of(self.source.digest, arguments, self.environment.identity)[:12]
        log = self.workshop.cache.root / "logs" / f"{file_name(self.model.name)}-{job}-{tag}.log"
        versions = ", ".join(map(" ".join, self.environment.versions.items()))
        heading = f"{self.environment.python} with {versions}"
        write_atomically(log, f"{heading}\n\n{printable(done.stdout)}{printable(done.stderr)}")
        return log

    async def call(
        self,
        job: str,
        folder: Path,
        shape: type[T],
        failure: tuple[Cause, str],
        **arguments: object,
    ) -> T:
        """`failure` is the cause of an error, and the words that start its message."""
        self.workshop.begin()
        request = {"path": str(self._lay_out(folder)), **arguments}
        (folder / "request.json").write_bytes(msgspec.json.encode(request))
        done, reply = await self._run(job, folder)
        if reply and reply.error is None:
            await self.workshop.cache.check_unchanged(*self.source.paths)
            return msgspec.json.decode(reply.value, type=shape)

        cause, what = failure
        log = self._write_log(job, arguments, done)
        if not reply:
            ending = describe_status(done.status)
            if done.status == TIMED_OUT:
                ending += f" (--compile-timeout is {self.workshop.timeout:g} s)"
            raise JobCrashed(Cause.IMPORT, f"{what}: torch {ending}. The log: {log}")
        if reply.missing:
            package = _PACKAGE_OF_MODULE.get(reply.missing, reply.missing)
            raise CaseError(Cause.IMPORT, f"{what}: {self.environment.lacking([package])}")
        problem = printable(reply.error or "")
        raise LoggedError(cause, f"{what}: {problem}. The log: {log}", problem, log)
