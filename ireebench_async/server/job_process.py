"""The process of one job. It writes its own ending into the history."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import anyio
import msgspec
from msgspec.structs import replace

from ireebench_async.core.errors import IreebenchError, UsageError
from ireebench_async.core.secrets import without_secrets
from ireebench_async.record.history import open_history
from ireebench_async.record.history_jobs import Job, cut_off
from ireebench_async.record.request import read_request
from ireebench_async.server.jobs import CANCEL, JobOptions
from ireebench_async.support.tasks import background
from ireebench_async.workflow.conduct import FrontEnd
from ireebench_async.workflow.followups import FOLLOWUPS, Answered, Followup
from ireebench_async.workflow.subjects import builds_between, folders_of, subject_of
from ireebench_async.workflow.sweeper import Sweeper, sweep_here

_INTERRUPTED = 128 + signal.SIGTERM
ChooseSweeper = Callable[[Followup, JobOptions], Sweeper]


def _followup(options: JobOptions, job_id: int) -> tuple[Job, Followup]:
    with open_history(Path(options.history)) as history:
        with history.writing():  # the server's transaction, which adds it, ends first
            job = history.jobs.numbered(job_id)
        if not job:
            raise UsageError(f"there is no job {job_id}.")
        subjects = list(filter(None, (subject_of(history, target) for target in job.targets)))
        between = builds_between(history, subjects[0]) if job.action == "bisect" else []
    git = None
    if options.build:
        git = (Path(options.repo), options.build)
    devices_file = Path(options.devices_file) if options.devices_file else None
    return job, Followup(subjects, between, Path(job.folder), devices_file, git)


def here_or_on_the_queue(followup: Followup, options: JobOptions) -> Sweeper:
    """What ran on the queue has devices that only its workers can reach."""
    stores = [read_request(folder).queued for folder in folders_of(followup.subjects)]
    store = next(filter(None, [options.store, *stores]), None)
    if not options.server and not any(stores):
        return sweep_here
    from ireebench_async.server.queue import queue_sweeper  # it needs the `lab` extra

    if followup.git and followup.between:
        raise UsageError("commits are built and bisected on this machine, and not on the queue.")
    return queue_sweeper(options.server, store, followup.request("replay"))


def _ending(job: Job, answered: Answered) -> Job:
    conclusion = answered.outcome.conclusion
    job = replace(job, state="done", headline=answered.headline, findings=tuple(answered.findings))
    if not answered.has_failed:
        return job
    return replace(job, state="failed", headline=". ".join([job.headline, *conclusion.details]))


async def _run(job: Job, followup: Followup, choose: Callable[[], Sweeper]) -> Job:
    front_end = FrontEnd(sweeper=choose())
    word: list[bytes] = []

    def wait_for_the_server() -> None:
        # Not through sys.stdin, whose lock would hold up the interpreter's exit.
        word.append(os.read(sys.stdin.fileno(), len(CANCEL)))
        os.kill(os.getpid(), signal.SIGTERM)

    async def watch() -> None:
        async for _ in signals:
            if not front_end.interruption.deliver(_INTERRUPTED):
                scope.cancel()

    with anyio.open_signal_receiver(signal.SIGTERM) as signals, anyio.CancelScope() as scope:
        threading.Thread(target=wait_for_the_server, daemon=True).start()
        async with background(watch):
            answered = await FOLLOWUPS[job.action](followup, front_end)
            if not answered.outcome.interrupted:
                return _ending(job, answered)
    if word == [CANCEL]:
        return replace(job, state="cancelled", headline="It was cancelled")
    return cut_off(job)


def main(choose_sweeper: ChooseSweeper = here_or_on_the_queue) -> None:
    """Its arguments are the options, as JSON, and the job's number."""
    options = msgspec.json.decode(sys.argv[1], type=JobOptions)
    job, followup = _followup(options, int(sys.argv[2]))
    try:
        job = anyio.run(_run, job, followup, lambda: choose_sweeper(followup, options))
    except (IreebenchError, OSError) as error:
        job = replace(job, state="failed", headline=without_secrets(str(error)))
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it is too late to cancel
    with open_history(Path(options.history)) as history:
        history.jobs.update(replace(job, ended=time.time()))


if __name__ == "__main__":
    main()
