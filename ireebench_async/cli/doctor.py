"""Run a tiny module on each CPU cluster and GPU, and check space, root, clocks and sensors. Passing
lifts a quarantine."""

from argparse import ArgumentParser, Namespace
from functools import partial

from ireebench_async.cli import asked, options, values
from ireebench_async.cli.visiting import visit
from ireebench_async.core.case import GpuNeed
from ireebench_async.core.errors import UsageError
from ireebench_async.workflow.doctor import examine


def add_arguments(parser: ArgumentParser) -> None:
    options.add_devices(parser)
    options.add_json(parser)
    parser.add_argument(
        "--dump",
        type=values.path,
        metavar="FILE",
        help="save what is read from one device, for a bug report",
    )


def main(args: Namespace) -> int:
    if args.dump:
        names = [device.name for device in asked.fleet(args, all_by_default=True).devices]
        if len(names) > 1:
            raise UsageError(f"--dump is of one device. Choose it, as in --device {names[0]}.")
    action = partial(examine, dump=args.dump)
    return visit(args, action, all_by_default=True, gpus=GpuNeed.OPTIONAL)
