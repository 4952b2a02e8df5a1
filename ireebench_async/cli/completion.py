"""Print a script that completes commands, flags and files. For bash, put
`eval "$(ireebench completion bash)"` in ~/.bashrc, or save it where your shell looks."""

import importlib
from argparse import ArgumentParser, Namespace

import shtab

from ireebench_async.cli import options
from ireebench_async.cli.main import COMMANDS
from ireebench_async.core.status import Status

_FIRST_WORD_MAY_BE_A_FILE = {
    "bash": "compopt -o default ireebench",
    "zsh": "",
    "fish": "complete -c ireebench -n __fish_use_subcommand -F",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=list(_FIRST_WORD_MAY_BE_A_FILE))


def whole_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="ireebench")
    parser.add_argument("--version", action="store_true")
    options.add_again(parser)  # since `run` may be left out
    options.add_sweep(parser)
    commands = parser.add_subparsers()
    for name, summary in COMMANDS.items():
        module = importlib.import_module(f"ireebench_async.cli.{name}")
        module.add_arguments(commands.add_parser(name, help=summary))
    return parser


def _offer_files(parser: ArgumentParser) -> None:
    """For every value that has no fixed choices, as a shell does where it knows nothing."""
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for command in action.choices.values():
                _offer_files(command)
        elif action.nargs != 0 and not action.choices:
            action.complete = shtab.FILE  # type: ignore[attr-defined]


def main(args: Namespace) -> int:
    parser = whole_parser()
    _offer_files(parser)
    print(shtab.complete(parser, args.shell))
    print(_FIRST_WORD_MAY_BE_A_FILE[args.shell])
    return Status.OK
