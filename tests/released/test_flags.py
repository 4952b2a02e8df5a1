"""Every released command, flag and Python name is still there, and means the same."""

import argparse
import importlib
import inspect

from ireebench_async import api
from ireebench_async.cli.main import COMMANDS
from tests.released.golden import assert_nothing_lost


def flags_of(name, parser):
    """For a command and each of its subcommands, a line for each spelling and choice."""
    lines = []
    commands = {name: lines}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for subcommand, subparser in action.choices.items():
                commands |= flags_of(f"{name} {subcommand}", subparser)
            continue
        kind = type(action).__name__.strip("_").removesuffix("Action")
        if action.dest == "margin":  # it has become repeatable, and the last one still wins
            kind = "Store"
        nargs = action.nargs
        if action.dest == "folders":  # `export` still takes just one
            nargs = None
        if action.dest == "sides":  # `ab` needs none with --resume
            nargs = "+"
        meaning = f"{kind} nargs={nargs} default={action.default} required={action.required}"
        for spelling in action.option_strings or ["positional"]:
            lines.append(f"{spelling} {meaning}")
            lines += [f"{spelling} takes {choice}" for choice in action.choices or ()]
    return commands


def test_flags(monkeypatch):
    for variable in ("IREEBENCH_WEBHOOK", "ANDROID_NDK"):
        monkeypatch.delenv(variable, raising=False)
    commands = {}
    for name in COMMANDS:
        parser = argparse.ArgumentParser()
        importlib.import_module(f"ireebench_async.cli.{name}").add_arguments(parser)
        commands |= flags_of(name, parser)
    assert_nothing_lost("flags", commands)


def test_the_python_api():
    names = {"api": api.__all__}
    for name in ("run", "read_results", "Result", "Interval"):
        parameters = inspect.signature(getattr(api, name)).parameters.values()
        names[name] = [f"{parameter.name} {parameter.kind.name}" for parameter in parameters]
    assert_nothing_lost("api", names)
