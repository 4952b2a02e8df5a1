"""Remove ireebench's own files from devices, end what a dead sweep left running, and restore its
clocks."""

from argparse import ArgumentParser, Namespace

from ireebench_async.cli import options
from ireebench_async.cli.visiting import visit
from ireebench_async.workflow.clean import clean


def add_arguments(parser: ArgumentParser) -> None:
    options.add_devices(parser)
    options.add_json(parser)


def main(args: Namespace) -> int:
    return visit(args, clean)
