"""Finding the command. Only that command's module is imported, which keeps start-up short."""

import argparse
import atexit
import difflib
import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

from ireebench_async import __version__
from ireebench_async.cli.streams import discard_stdout, prepare_streams
from ireebench_async.core.errors import IreebenchError, UsageError
from ireebench_async.core.secrets import without_secrets
from ireebench_async.core.status import Status

COMMANDS_BY_JOB = {
    "how fast is my model?": {
        "run": "benchmark a suite, or some models (the default command)",
        "llm": "language models: tokens a second, beside llama.cpp",
        "inspect": "show what a model takes and gives, and what it would be fed",
        "tail": "follow a running sweep",
        "report": "write a run's HTML, Markdown or JUnit report",
        "export": "write runs' results as CSV, or in IREE's old format",
    },
    "how fast can it be?": {
        "tune": "find the fastest correct build of a model, for each kind of device",
        "peak": "measure each CPU's and GPU's bandwidth and compute",
        "compile": "compile models for several targets and variants",
        "sizes": "how big models are once compiled, for the web and elsewhere",
        "kernel": "extract, edit, run and profile a kernel's assembly",
    },
    "what got slower?": {
        "ab": "is B faster or slower than A? Compare them in pairs",
        "compare": "what changed between two runs or commits, and what differs",
        "nightly": "sweep, confirm what got slower, and report: the one line for cron or CI",
        "history": "find changes over many runs; import, accept, prune",
        "serve": "a dashboard: triage alerts, browse series, watch the lab",
        "bisect": "find the first slow build",
        "replay": "repeat a stored result with the same bytes",
    },
    "the lab": {
        "devices": "list the devices, or write devices.toml with --init",
        "doctor": "check each device, and say how to fix what is wrong",
        "reserve": "keep sweeps off a device for a while",
        "clean": "remove ireebench's files from devices",
        "lab": "one shared queue for many workstations, on Temporal",
    },
    "setting up": {
        "demo": "try a many-device sweep without hardware",
        "tools": "build IREE's tools for Android",
        "completion": "print a script that completes commands and flags in your shell",
        "legacy": "stand in for IREE's retired benchmark scripts",
    },
}
COMMANDS = {name: summary for job in COMMANDS_BY_JOB.values() for name, summary in job.items()}


class Parser(argparse.ArgumentParser):
    """Wrong usage gets one line with a suggestion, and not a page of usage."""

    def error(self, message: str) -> NoReturn:
        typed = [word.partition("=")[0] for word in message.split() if word.startswith("--")]
        hint = f"See `{self.prog} --help`."
        if message.startswith("unrecognized") and typed:
            if close := difflib.get_close_matches(typed[0], self._option_string_actions, n=1):
                hint = f"Did you mean {close[0]}?"
        elif "-flag: expected one argument" in message:
            hint = f"Join it with an equals sign: {typed[0].rstrip(':')}=--some-flag."
        raise UsageError(f"{message.rstrip('.')}. {hint}")


def overview() -> str:
    lines = []
    for job, summaries in COMMANDS_BY_JOB.items():
        lines += ["", job, *(f"  {name:<11} {summary}" for name, summary in summaries.items())]
    commands = "\n".join(lines)
    return f"""usage: ireebench [COMMAND] [ARGUMENTS]

Benchmark IREE models on a whole lab of phones and GPU hosts at once.
{commands}

examples:
  ireebench --all-devices                     the default suite, everywhere
  ireebench model.onnx --device 'pixel*'      one model on some phones
  ireebench run --help                        the flags of a command

exit status: 0 all well, 1 a case or a device failed, 2 wrong usage or a bad file,
3 a slowdown was confirmed, 130 or 143 interrupted"""


def _load(name: str) -> ModuleType:
    """Start-up is most of a sweep's overhead on one device, and these two steps halve it."""
    gc.disable()  # nothing that imports create is garbage
    if "rich" not in sys.modules and "structlog" not in sys.modules:
        # structlog loads all of rich for a console renderer that the log files do not use.
        sys.modules["rich"] = None  # type: ignore[assignment]
        importlib.import_module("structlog")
        del sys.modules["rich"]
    module = importlib.import_module(f"ireebench_async.cli.{name}")
    gc.freeze()
    gc.set_threshold(20_000, 10, 1000)  # a full collection goes through every case of a sweep
    gc.enable()
    atexit.register(gc.freeze)  # or Python would go through every result once more as it exits
    return module


def _refuse_a_misspelt_command(word: str) -> None:
    """Any other first word is a model or a suite for `run`."""
    close = difflib.get_close_matches(word, COMMANDS, n=1, cutoff=0.7)
    if word.isalpha() and close and not os.path.isdir(word):
        raise UsageError(f"there is no command '{word}'. Did you mean '{close[0]}'?")


def _parse(name: str, command: ModuleType, arguments: list[str]) -> argparse.Namespace:
    parser = Parser(prog=f"ireebench {name}", description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    # Mixing lets models stand between flags, but argparse cannot do it beside these two.
    if parser._subparsers or "--" in arguments:
        return parser.parse_args(arguments)
    return parser.parse_intermixed_args(arguments)


def _dispatch(arguments: list[str]) -> int:
    first = arguments[0] if arguments else ""
    if first == "--version":
        print(f"ireebench {__version__}")
        return Status.OK
    if first == "help" and len(arguments) > 1 and arguments[1] in COMMANDS:
        return _dispatch([*arguments[1:], "--help"])
    if first in ("-h", "--help", "help"):
        print(overview())
        return Status.OK
    if first in COMMANDS:
        name = arguments.pop(0)
    else:
        _refuse_a_misspelt_command(first)
        name = "run"
    for word in arguments:
        if word.encode(errors="replace").decode() != word:
            raise UsageError(f"the argument {word!a} is not valid UTF-8. Rename the file.")
    command = _load(name)
    status: int = command.main(_parse(name, command, arguments))
    return status


def main(argv: Sequence[str] | None = None) -> int:
    prepare_streams()
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as after `| head`
        discard_stdout()
        return 128 + signal.SIGPIPE
    except (IreebenchError, OSError) as error:
        print(f"ireebench: {without_secrets(str(error))}", file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:
            discard_stdout()
        return Status.USAGE if isinstance(error, UsageError) else Status.FAILED
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
