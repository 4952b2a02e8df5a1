"""A dashboard over the history: alerts to triage, series, comparisons, and the lab as it works."""

import os
import secrets
import socket
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from ireebench_async.cli import options, values
from ireebench_async.cli.running import run_async, warn
from ireebench_async.core.errors import UsageError
from ireebench_async.device.inventory import load_inventory
from ireebench_async.record.history import default_path, open_history
from ireebench_async.server.devices import DeviceLookout, Lookout
from ireebench_async.server.jobs import JobOptions
from ireebench_async.support import controller
from ireebench_async.support.extras import LAB, SERVE, install_or_refuse

if TYPE_CHECKING:
    from ireebench_async.server.app import Setup
    from ireebench_async.server.guard import Rules

_PORT = 8765
_SHORTEST_TOKEN = 16
_EVERY_INTERFACE = ("0.0.0.0", "::")


def add_listening(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--port",
        type=values.count(65535, 0),
        default=_PORT,
        metavar="N",
        help=f"default {_PORT}; 0 takes a free one",
    )
    add(
        "--host",
        default="127.0.0.1",
        metavar="ADDRESS",
        help="to listen on (default 127.0.0.1); on any other, reading needs the token too",
    )
    add(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="another name that it is reached by, as behind a proxy; repeatable",
    )
    add("--read-only", action="store_true", help="no decisions and no jobs")


def add_arguments(parser: ArgumentParser) -> None:
    options.add_history(parser)
    add_listening(parser)
    add = parser.add_argument_group("the lab, and jobs").add_argument
    add(
        "--devices-file",
        type=values.path,
        metavar="FILE",
        help="default: devices.toml for the Lab page; jobs reach devices as their nights did",
    )
    add("--server", metavar="HOST:PORT", help="use the shared queue of this Temporal server")
    add("--store", metavar="URL", help="the queue's (default: the night's, or $IREEBENCH_STORE)")
    add("--repo", type=values.path, metavar="DIR", help="whose commits the nights are named by")
    add(
        "--build",
        metavar="COMMAND",
        help="with it, bisect goes through commits. It is as for `ireebench bisect --git`",
    )


def _token() -> str:
    token = os.environ.get("IREEBENCH_TOKEN") or secrets.token_urlsafe(18)
    if len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.isprintable()):
        raise UsageError(f"$IREEBENCH_TOKEN needs at least {_SHORTEST_TOKEN} ASCII characters.")
    return token


def rules_for(args: Namespace) -> "Rules":
    install_or_refuse(SERVE, "The dashboard")
    from ireebench_async.server.guard import Rules, is_loopback

    if not args.host.strip():  # a socket would take that for every interface
        raise UsageError("--host is empty.")
    names = list(args.allow_host)
    if not is_loopback(args.host):
        names += [args.host, socket.gethostname()]
    return Rules(_token(), {name.lower() for name in names}, bool(names), args.read_only)


def serve(args: Namespace, setup: "Setup") -> int:
    from ireebench_async.server.serving import Serving, listen

    controller.raise_open_file_limit()
    with listen(args.host, args.port) as listener:
        host = socket.gethostname() if args.host in _EVERY_INTERFACE else args.host
        if ":" in host:
            host = f"[{host}]"
        serving = Serving(setup, listener)

        async def announce_and_run() -> None:
            # Only now, so that whoever reads it may also send a signal.
            port = listener.getsockname()[1]
            print(f"http://{host}:{port}/?token={quote(setup.rules.token, safe='')}", flush=True)
            print(f"Serving {setup.jobs.history}. Ctrl-C ends it.", file=sys.stderr)
            await serving.run()

        run_async(announce_and_run, serving.stop)
    return serving.status


def _lookout(args: Namespace) -> Lookout:
    if not args.server:
        load_inventory(args.devices_file)  # a bad file is better found now
        return DeviceLookout(args.devices_file)
    install_or_refuse(LAB, "--server")
    from ireebench_async.server.queue import QueueLookout

    return QueueLookout(args.server)


def main(args: Namespace) -> int:
    rules = rules_for(args)
    from ireebench_async.server.app import Setup

    if args.repo and not args.build:
        raise UsageError("--repo goes with --build.")
    lookout = _lookout(args)
    history = Path(args.history or default_path()).absolute()
    if not history.exists():
        warn(f"{history} is new, so there is nothing to show until a run goes into it")
    with open_history(history, warn):
        pass
    jobs = JobOptions(
        history=str(history),
        devices_file=args.devices_file and str(args.devices_file),
        repo=str(args.repo or "."),
        build=args.build,
        server=args.server,
        store=args.store or os.environ.get("IREEBENCH_STORE"),
    )
    return serve(args, Setup(rules, jobs, lookout))
