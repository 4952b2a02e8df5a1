"""From keywords to what a command's own flags would give, by that command's own parser."""

import os
import warnings
from argparse import ArgumentParser, Namespace, _StoreAction
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import anyio.to_thread

from ireebench_async.api.values import Event, public_event
from ireebench_async.cli.main import Parser
from ireebench_async.cli.running import LISTENER, WARNING
from ireebench_async.core import events
from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.workflow.conduct import FrontEnd

T = TypeVar("T")
_ONLY_FOR_A_TERMINAL = ("--help", "--json", "--jsonl", "--verbose", "--dry-run")


def _text(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, float):
        return f"{value:.9f}".rstrip("0").rstrip(".")  # never with an exponent
    if isinstance(value, Sequence) and not isinstance(value, str):
        return ",".join(map(_text, value))
    return str(value)


def texts(value: object) -> list[str]:
    """One value stands for a list of one."""
    if isinstance(value, Mapping):
        return [f"{name}={_text(each)}" for name, each in value.items()]
    if isinstance(value, Sequence) and not isinstance(value, str):
        return list(map(_text, value))
    return [_text(value)]


def flag_for(keyword: str, parser: ArgumentParser) -> str:
    """The keyword of a flag that can be repeated is its plural."""
    flags = set(parser._option_string_actions) - set(_ONLY_FOR_A_TERMINAL)
    flag = "--" + keyword.replace("_", "-")
    for spelling in (flag, flag.removesuffix("s"), f"--no-{keyword}"):
        if spelling in flags:
            return spelling
    known = (each[2:].replace("-", "_") for each in flags if each.startswith("--"))
    raise TypeError(f"there is no keyword '{keyword}'. {suggest(keyword, known)}")


def _words(keyword: str, value: object, parser: ArgumentParser) -> list[str]:
    flag = flag_for(keyword, parser)
    if value is None:
        return []
    action = parser._option_string_actions[flag]
    if action.nargs != 0:
        words = [f"{flag}={text}" for text in texts(value)]
        if len(words) > 1 and isinstance(action, _StoreAction):  # it would keep only the last
            raise UsageError(f"{keyword} takes one value, and not {value!r}.")
        return words
    if not isinstance(value, bool):
        raise UsageError(f"{keyword} is True or False, and not {value!r}.")
    is_negated = flag == f"--no-{keyword}"
    if value != is_negated:
        return [flag]
    return []


def _warn(text: str) -> None:
    if text.startswith(WARNING):
        warnings.warn(text.removeprefix(WARNING), stacklevel=1)


class Call:
    """One call of an API function."""

    def __init__(
        self,
        add_arguments: Callable[[ArgumentParser], None],
        positional: Sequence[object],
        options: Mapping[str, Any],
    ) -> None:
        options = dict(options)
        self._on_event: Callable[[Event], object] | None = options.pop("on_event", None)
        parser = Parser(prog="ireebench", allow_abbrev=False)
        add_arguments(parser)
        words = [word for each in options.items() for word in _words(*each, parser)]
        if positional:
            words += ["--", *map(_text, positional)]
        self.args: Namespace = parser.parse_args(words)

    async def prepare(self, step: Callable[[Namespace], T]) -> T:
        """In a thread, since a command reads its files and finds its devices by blocking."""

        def quietly() -> T:
            LISTENER.set(_warn)  # the thread has a copy of the context
            return step(self.args)

        return await anyio.to_thread.run_sync(quietly)

    def front_end(self, usual_history: Path | None = None) -> FrontEnd:
        history = self.args.history or usual_history
        return FrontEnd(history, self._watching, warn=lambda text: _warn(WARNING + text))

    @contextmanager
    def _watching(self, folder: RunFolder) -> Iterator[None]:
        def tell(event: events.Event) -> None:
            if self._on_event:
                self._on_event(public_event(event))

        if self._on_event:
            folder.views.append(tell)
        yield
