"""When a tool started, was ready, and had made its last call, by the device's own clock.

Stock tools tell none of these, but they print a line at such moments.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from shlex import quote

from ireebench_async.instruments.base import Fragments, Instrument, Observation, Placement
from ireebench_async.support.scripts import Script

CLOCK = Script(__file__, "clock.sh")
SECONDS = r"\d{1,12}\.\d{1,9}"  # as that clock writes them
_FOLLOWING = Script(__file__, "stopwatch.sh")
_STAMP = re.compile(rf"stopwatch (?P<moment>\w+) (?P<seconds>{SECONDS})")
# Readings in a row tell what one costs, which is a process where the shell has no clock.
_START = (
    'before=; for _ in 1 2 3; do read_clock; before="${before}stopwatch before $clock\n"; done; '
    'read_clock; echo "${before}stopwatch start $clock" >&2; exec "$@"'
)


@dataclass(frozen=True)
class Cues:
    """Texts in the tool's lines. The first line that holds one of them counts."""

    ready: Sequence[str] = ()
    done: Sequence[str] = ()  # after its last call
    may_be_on_stderr: bool = False


@dataclass(frozen=True)
class Moments:
    """In seconds, by the device's clock."""

    start: float
    ready: float | None
    done: float | None


def _test(function: str, texts: Sequence[str]) -> str:
    if not texts:
        return f"{function}() {{ false; }}"
    patterns = "|".join(f"*{quote(text)}*" for text in texts)
    return f"{function}() {{ case $1 in {patterns}) true;; *) false;; esac; }}"


class Stopwatch(Instrument):
    """Its wrapper is a shell function, so it must be the first that has one."""

    name = "stopwatch"

    def __init__(self, cues: Cues) -> None:
        self._cues = cues

    def starting(self, argv: Sequence[str]) -> list[str]:
        """The command, with its start noted. That is inside `taskset`, whose time is not its."""
        redirection = " 2>&1" if self._cues.may_be_on_stderr else ""
        return ["sh", "-c", f"{CLOCK.text}\n{_START}{redirection}", "sh", *argv]

    def fragments(self, placement: Placement) -> Fragments:
        functions = [
            CLOCK.text,
            _test("stopwatch_ready", self._cues.ready),
            _test("stopwatch_done", self._cues.done),
            _FOLLOWING.text,
        ]
        return Fragments(
            before="\n".join(functions),
            wrapper="stopwatch_run",
            stderr_lines=rb"stopwatch (?:before|start|ready|done) [\d.]*\n",
        )

    def read(self, section: str, placement: Placement) -> Observation:
        return Observation(texts={self.name: section})


def moments_in(observation: Observation) -> Moments | None:
    """None where the device has no clock that is fine enough."""
    lines = list(_STAMP.finditer(observation.texts.get(Stopwatch.name, "")))
    stamps = {line["moment"]: float(line["seconds"]) for line in lines}
    if "before" not in stamps or "start" not in stamps:
        return None
    readings = [float(line["seconds"]) for line in lines if line["moment"] == "before"]
    # The least, since a shell that was held up once would otherwise seem to start the tool late.
    reading_cost = min(later - earlier for earlier, later in pairwise([*readings, stamps["start"]]))
    return Moments(stamps["start"] + reading_cost, stamps.get("ready"), stamps.get("done"))
