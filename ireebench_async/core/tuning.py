"""What `tune` tries, and what came of it."""

import shlex
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from ireebench_async.core.result import Ratio, Verdict

TUNED = "tuned"  # the variant's name
RUN_FLAG = "--run-flag="
Stage = Literal["queued", "compiling", "measuring", "confirming", "done", "failed"]


class Choice(Struct, frozen=True, omit_defaults=True):
    """One way to set one knob."""

    knob: str
    flags: tuple[str, ...] = ()
    run_flags: tuple[str, ...] = ()
    driver: str | None = None
    threads: int | None = None
    cores: str | None = None
    static: bool = False

    @property
    def needs_compiling(self) -> bool:
        return bool(self.flags or self.static)

    @property
    def words(self) -> list[str]:
        """As on the command line, except that the compiler's flags stand bare."""
        words = [*self.flags, *(RUN_FLAG + flag for flag in self.run_flags)]
        placement = {"driver": self.driver, "threads": self.threads, "cores": self.cores}
        words += [f"--{name}={value}" for name, value in placement.items() if value]
        if self.static:
            words.append("--static")
        return words

    @property
    def sets(self) -> set[str]:
        """Its knob, and its flags' names. Two choices that share one exclude each other."""
        names = (word.replace(RUN_FLAG, "run:").partition("=")[0] for word in self.words)
        return {self.knob, *names}

    def __str__(self) -> str:
        return shlex.join(self.words)


# Choices that go together, in the order of their knobs' names. With none, it is the default.
Candidate = tuple[Choice, ...]
DEFAULT: Candidate = ()


def candidate_of(choices: Iterable[Choice]) -> Candidate:
    """A later choice replaces those that it excludes."""
    kept: list[Choice] = []
    for choice in choices:
        kept = [earlier for earlier in kept if not earlier.sets & choice.sets]
        kept.append(choice)
    return tuple(sorted(kept, key=lambda choice: choice.knob))


def without(candidate: Candidate, *dropped: Choice) -> Candidate:
    return tuple(choice for choice in candidate if choice not in dropped)


def spelled(candidate: Candidate) -> str:
    return " ".join(map(str, candidate))


class Trial(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What became of one candidate in a search. Its figures steer the search, and claim nothing."""

    candidate: Candidate
    # `same`: it runs the very bytes of `against`. `unfit`: the compiler or the device lacks it.
    outcome: Literal["measured", "same", "failed", "unfit"]
    against: Candidate = DEFAULT  # what it raced
    ratio: float = 1.0  # its time over that one's
    noise: float = 0.0  # how far that ratio may be off, as a fraction
    latency_ns: float = 0.0
    launch_seconds: float = 0.0
    fingerprint: str | None = None
    compile_command: str | None = None
    verified: bool | None = None
    check: str | None = None
    output_error: float | None = None
    cause: str | None = None
    error: str | None = None
    command: str | None = None  # that shows its failure


class Worth(Struct, frozen=True):
    """What one choice of the winner is worth."""

    choice: str
    slowdown: float | None = None  # the time without it over the time with it, in the search
    is_needed: bool = False  # without it the build fails
    on_earlier_build: bool = False  # there was no time to try that on the winner itself


class Peer(Struct, frozen=True, kw_only=True):
    runtime: str
    driver: str
    threads: int
    latency_ns: float | None = None
    ratio: Ratio | None = None  # tuned over this
    verified: bool | None = None
    check: str | None = None
    error: str | None = None


class Loser(Struct, frozen=True):
    """A candidate that failed."""

    choices: str
    cause: str | None
    error: str | None
    command: str | None
    compile_command: str | None


class Tuned(Struct, frozen=True, kw_only=True):
    """The answer for one model in one place on one device."""

    device: str
    model: str
    case: str  # the default's key
    # `default`: nothing was shown to be faster. `unconfirmed`: the best so far of a search that
    # was cut short.
    status: Literal["faster", "default", "unconfirmed", "failed"]
    flags: tuple[str, ...] = ()
    run_flags: tuple[str, ...] = ()
    driver: str
    threads: int
    cores: str
    static: bool = False
    verified: bool | None = None
    check: str | None = None
    output_error: float | None = None
    ratio: Ratio | None = None  # tuned over default, from launches that had no part in the search
    verdict: Verdict | None = None  # of those launches, on this device
    pairs: int = 0
    remarks: tuple[str, ...] = ()  # on those launches, such as "other load"
    default_ns: float | None = None
    tuned_ns: float | None = None
    speedup_in_search: float | None = None  # a rough figure, which luck has had a part in
    worth: tuple[Worth, ...] = ()
    peers: tuple[Peer, ...] = ()
    tried: int = 0
    failures: tuple[Loser, ...] = ()
    compile_command: str | None = None
    notes: tuple[str, ...] = ()
    error: str | None = None
    choices: Candidate = DEFAULT
