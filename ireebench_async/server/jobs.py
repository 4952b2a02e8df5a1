"""Starting, following and cancelling jobs. Each is a process of its own, tied to this one.

A request names an action and an alert or a point, by numbers. All that runs comes from the history.
"""

import os
import secrets
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.core.errors import Conflict, UsageError
from ireebench_async.core.result import LATENCY
from ireebench_async.core.text import excerpt
from ireebench_async.record.history import History, open_history
from ireebench_async.record.history_jobs import Action, Job, Target
from ireebench_async.server.asking import Asked, Id, Json, NotFound, Text
from ireebench_async.server.files import address_of
from ireebench_async.server.inbox import Inbox, OneAsked
from ireebench_async.server.points import PointAsked, target_of
from ireebench_async.server.sweeps import Sweeps
from ireebench_async.support import controller
from ireebench_async.workflow.subjects import feasible

CANCEL = b"cancel\n"  # on a job's stdin. The end of that means that the server has gone
_MOST_RUNNING = 8
_MOST_LISTED = 100
_OUTPUT = "job.log"


class JobOptions(Struct, frozen=True, kw_only=True):
    """From the server's own command line."""

    history: str
    devices_file: str | None = None
    repo: str = "."
    build: str | None = None
    server: str | None = None
    store: str | None = None


class JobAsked(Asked, frozen=True):
    action: Action
    alert: Id | None = None
    series: Id | None = None
    run: Id | None = None
    metric: Text = LATENCY
    person: Text = ""


class JobsAsked(Asked, frozen=True):
    alert: Id | None = None


class Jobs:
    def __init__(self, options: JobOptions, module: str, inbox: Inbox, sweeps: Sweeps) -> None:
        """`module` is the one that runs a job."""
        self._history_path = Path(options.history)
        self._command = [sys.executable, "-P", "-m", module, msgspec.json.encode(options).decode()]
        self._inbox = inbox
        self._sweeps = sweeps
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._cancelled: set[int] = set()

    def _document(self, job: Job) -> Json:
        document: Json = msgspec.to_builtins(job)
        del document["owner"]
        for finding in document["findings"]:
            finding["trace"] = finding["trace"] and address_of("jobs", job.id, finding["trace"])
        if job.state == "running":
            document["sweeps"] = self._sweeps.within(Path(job.folder))
            document["is_cancelling"] = job.id in self._cancelled
        return document

    def listing(self, history: History, asked: JobsAsked) -> list[Json]:
        if asked.alert is None:
            return list(map(self._document, history.jobs.latest(_MOST_LISTED)))
        (group,) = self._inbox.with_alerts(history, [asked.alert])
        jobs = history.jobs.of_alerts([alert.id for alert in group.alerts])
        return list(map(self._document, jobs))

    def one(self, history: History, asked: OneAsked) -> Json:
        job = _numbered(history, asked.id)
        return self._document(job) | {"sweeps": self._sweeps.within(Path(job.folder))}

    def _targets(self, history: History, asked: JobAsked) -> tuple[int | None, list[Target]]:
        """With the alert that the outcome belongs to."""
        if asked.alert is not None and asked.series is None and asked.run is None:
            (group,) = self._inbox.with_alerts(history, [asked.alert])
            return group.cause.id, group.targets(history)
        if asked.alert is None and asked.series is not None and asked.run is not None:
            point = PointAsked(series=asked.series, run=asked.run, metric=asked.metric)
            target = target_of(history, point)
            return _alert_at(history, target), [target]
        raise UsageError("give an `alert`, or else a `series` and a `run`.")

    def start(self, history: History, asked: JobAsked) -> Json:
        alert, wanted = self._targets(history, asked)
        targets, why = feasible(history, asked.action, wanted)
        if not targets:
            raise Conflict(f"that cannot be done: {why}.")
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{asked.action}-{secrets.token_hex(2)}"
        folder = self._history_path.with_name(f"{self._history_path.stem}-jobs") / name
        job = Job(
            action=asked.action,
            alert=alert,
            targets=tuple(targets),
            person=asked.person.strip() or controller.person(),
            started=time.time(),
            folder=str(folder),
            owner=(controller.process_space(), os.getpid()),
        )
        with history.writing():  # if it cannot be started, it is not kept
            _check_room(history, job)
            job = history.jobs.add(job)
            self._spawn(job)
        return self._document(job)

    def _spawn(self, job: Job) -> None:
        Path(job.folder).mkdir(parents=True)
        with Path(job.folder, _OUTPUT).open("wb") as output:
            # In a session of its own, so that it is told how it ends, and not sent the Ctrl-C.
            process = subprocess.Popen(
                [*self._command, str(job.id)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                bufsize=0,
                start_new_session=True,
            )
        self._processes[job.id] = process
        threading.Thread(target=self._reap, args=(job, process), daemon=True).start()

    def _reap(self, started: Job, process: "subprocess.Popen[bytes]") -> None:
        """A job writes its own ending, unless it is killed or crashes."""
        status = process.wait()
        assert process.stdin
        process.stdin.close()
        with suppress(UsageError, OSError), open_history(self._history_path) as history:
            job = history.jobs.numbered(started.id)
            if job and job.state == "running":
                said = excerpt(Path(job.folder, _OUTPUT).read_bytes()[-400:])
                headline = f"Its process ended with status {status}. {said}".strip()
                history.jobs.update(
                    replace(job, state="failed", ended=time.time(), headline=headline)
                )
        del self._processes[started.id]

    def cancel(self, history: History, asked: OneAsked) -> Json:
        job = _numbered(history, asked.id)
        process = self._processes.get(job.id)
        if job.state != "running":
            raise Conflict(f"job {job.id} is {job.state} already.")
        if not process or not process.stdin:
            raise Conflict(f"job {job.id} belongs to another server on this history.")
        with suppress(OSError, ValueError):  # it has ended just now
            process.stdin.write(CANCEL)
        self._cancelled.add(job.id)
        return self._document(job)


def _numbered(history: History, job_id: int) -> Job:
    job = history.jobs.numbered(job_id)
    if not job:
        raise NotFound(f"there is no job {job_id}.")
    return job


def _alert_at(history: History, target: Target) -> int | None:
    run = history.runs.numbered(target.run)
    place = (target.device, target.case, run and run.name)
    alerts = history.alerts.all(target.metric)
    return next((it.id for it in alerts if (it.device, it.case, it.first_run) == place), None)


def _check_room(history: History, job: Job) -> None:
    running = [each for each in history.jobs.latest(_MOST_LISTED) if each.state == "running"]
    for each in running:
        if (each.action, each.targets) == (job.action, job.targets):
            raise Conflict(f"job {each.id} is doing that already.")
    if len(running) >= _MOST_RUNNING:
        raise Conflict(f"{_MOST_RUNNING} jobs are running. Wait for one, or cancel one.")
