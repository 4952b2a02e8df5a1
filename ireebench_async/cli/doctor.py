"""Check each device's connection, tools, space, root, clocks, heat and battery. Passing lifts a
quarantine."""

from argparse import ArgumentParser, Namespace

from ireebench_async.cli import options
from ireebench_async.cli.visiting import visit
from ireebench_async.core.case import GpuNeed
from ireebench_async.workflow.doctor import examine


def add_arguments(parser: ArgumentParser) -> None:
    options.add_devices(parser)
    options.add_json(parser)


def main(args: Namespace) -> int:
    return visit(args, examine, all_by_default=True, gpus=GpuNeed.OPTIONAL)
