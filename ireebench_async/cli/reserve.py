"""Keep everyone's sweeps off some devices until a reservation expires. Yours get in with
--use-reservation."""

import time
from argparse import ArgumentParser, Namespace
from functools import partial

from ireebench_async.cli import asked, options, values
from ireebench_async.cli.visiting import visit
from ireebench_async.core.errors import UsageError
from ireebench_async.device.lease import Reservation
from ireebench_async.support import controller
from ireebench_async.workflow.reserve import reserve

_LONGEST_NOTE = 500


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--note", default="", help="why, for whoever is kept waiting")
    parser.add_argument(
        "--for",
        dest="length",
        type=values.some_seconds,
        default=3600,
        metavar="TIME",
        help="default 1h",
    )
    parser.add_argument("--release", action="store_true", help="end the reservation")
    parser.add_argument("--force", action="store_true", help="replace or release someone else's")
    options.add_devices(parser)
    options.add_json(parser)


def main(args: Namespace) -> int:
    if not asked.names_devices(args):
        raise UsageError("say which devices, with --device, --tag or --all-devices.")
    reservation = None
    if not args.release:
        note = args.note[:_LONGEST_NOTE] or "no note"
        reservation = Reservation(controller.person(), note, until=time.time() + args.length)
    return visit(args, partial(reserve, reservation=reservation, force=args.force))
