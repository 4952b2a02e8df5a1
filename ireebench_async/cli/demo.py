"""Start throw-away phones (real adbd) and hosts (real sshd), and sweep them. That needs root on
Debian 12. --serve shows the dashboard, and needs neither."""

import os
import signal
import subprocess
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

from ireebench_async.artifacts.formats.table import open_source
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.cli import serve, values
from ireebench_async.cli.running import run_async
from ireebench_async.core.errors import CaseError, UsageError
from ireebench_async.server.jobs import JobOptions
from ireebench_async.suite.suite import load_suite
from ireebench_async.testbed.devices import Testbed, enter_private_network
from ireebench_async.testbed.dumps import phone_from
from ireebench_async.testbed.hazards import assorted
from ireebench_async.testbed.install import announce, install


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--phones",
        type=values.count(500, 0),
        default=3,
        metavar="N",
        help="default 3, each with a real phone's habit",
    )
    parser.add_argument(
        "--hosts", type=values.count(500, 0), default=2, metavar="N", help="default 2"
    )
    parser.add_argument(
        "--phone-from",
        action="append",
        default=[],
        type=values.path,
        metavar="FILE",
        help="boot the phone of a `doctor --dump`, in place of the usual ones; repeatable",
    )
    parser.add_argument(
        "command",
        nargs="*",
        metavar="-- COMMAND",
        help="run this in place of the default suite; the devices are in $LAB/devices.toml",
    )
    parser.add_argument(
        "--serve", action="store_true", help="show the dashboard, with a month of simulated nights"
    )
    serve.add_listening(parser)


def _serve(args: Namespace) -> int:
    if args.command or args.phone_from:
        raise UsageError("--serve has simulated devices of its own, and runs no command.")
    rules = serve.rules_for(args)
    from ireebench_async.server.app import Setup
    from ireebench_async.testbed import story_lab

    with tempfile.TemporaryDirectory(prefix="ireebench-demo-", ignore_cleanup_errors=True) as work:
        os.environ["IREEBENCH_CACHE"] = f"{work}/cache"
        history = Path(work, "simulated.db")
        print("Simulating a month of nights.", file=sys.stderr)
        run_async(lambda: story_lab.simulate_month(history))
        lookout = story_lab.StoryLookout(Path(work, "today"))
        jobs = JobOptions(history=str(history))
        setup = Setup(
            rules, jobs, lookout, story_lab.__name__, is_simulated=True, scratch=Path(work)
        )
        return serve.serve(args, setup)


async def _download_default_suite() -> None:
    """There is no network inside."""
    workshop = Workshop(say=lambda text: print(text, file=sys.stderr))
    for entry in load_suite([]).entries:
        with suppress(CaseError):
            await open_source(workshop, entry.model)


def _ask_first(packages: list[str]) -> None:
    if sys.stdin.isatty():
        question = (
            f"The demo needs these Debian packages: {' '.join(packages)}. Install them? [y/N]"
        )
        print(question, end=" ", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise UsageError("nothing was installed, so there is no demo.")
    announce(packages)


def main(args: Namespace) -> int:
    if args.serve:
        return _serve(args)
    dumped = [phone_from(path) for path in args.phone_from]
    images = dumped or list(islice(cycle(assorted()), args.phones))
    install(_ask_first)
    if not args.command:
        run_async(_download_default_suite)
    print(
        "Starting the devices. They share this machine's cores, so their timings are noisy.",
        file=sys.stderr,
    )
    enter_private_network()
    with Testbed() as testbed:
        for image in images:
            testbed.add_phone(image)
        for _ in range(args.hosts):
            testbed.add_host()
        sweep = [
            sys.executable,
            "-m",
            "ireebench_async",
            "--devices-file",
            str(testbed.devices_file()),
            "--launches=3",
            "--history",
            str(testbed.root / "history.db"),
        ]
        process = subprocess.Popen(args.command or sweep, env=os.environ | testbed.env)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: process.send_signal(received))
        return process.wait()
