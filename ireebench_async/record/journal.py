"""Reading a run's journal. It is the record from which everything else can be rebuilt."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from ireebench_async.core.errors import NewerFormat, UsageError
from ireebench_async.core.events import Event, RunStarted
from ireebench_async.core.result import RUN_FORMAT, Result
from ireebench_async.record.state import RunState

JOURNAL = "events.jsonl"
RESULTS = "results.jsonl"
_EVENTS = msgspec.json.Decoder(Event)
_RESULTS = msgspec.json.Decoder(Result)


def parse_event(line: bytes) -> Event | None:
    """None for a line that a crash cut short."""
    try:
        event: Event = _EVENTS.decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    if isinstance(event, RunStarted) and event.format > RUN_FORMAT:
        raise NewerFormat("this run has format", event.format, RUN_FORMAT)
    return event


def journal_of(folder: Path) -> Path:
    if not (folder / JOURNAL).is_file():
        raise UsageError(f"{folder}: not a run's folder: it has no {JOURNAL}.")
    return folder / JOURNAL


def _whole_lines(path: Path) -> Iterator[bytes]:
    with suppress(FileNotFoundError), path.open("rb") as file:
        yield from (line for line in file if line.endswith(b"\n"))


def _read_results_file(path: Path) -> list[Result]:
    try:
        return _RESULTS.decode_lines(path.read_bytes())
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path}: damaged: {error}.") from None


def _rescue(folder: Path, state: RunState) -> list[Result]:
    """What `results.jsonl` holds, and the journal has lost."""
    rescued = []
    for line in _whole_lines(folder / RESULTS):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            result = _RESULTS.decode(line)
            known = state.by_identity.get(result.identity)
            if not known or result.finished > known.finished:
                state.add(result)
                rescued.append(result)
    return rescued


def read_and_mend(folder: Path) -> tuple[RunState, list[Result]]:
    """The state, and those of its results that the journal lacks."""
    state = RunState()
    is_damaged = False
    for event in map(parse_event, _whole_lines(journal_of(folder))):
        if event:
            state.apply(event)
        else:
            is_damaged = True
    # To count the lines costs far less than to read them.
    if is_damaged or sum(1 for _ in _whole_lines(folder / RESULTS)) > len(state.by_identity):
        return state, _rescue(folder, state)
    return state, []


def read_state(folder: Path) -> RunState:
    if (folder / JOURNAL).exists() or not (folder / RESULTS).exists():
        return read_and_mend(folder)[0]
    state = RunState()  # only the results were kept
    for result in _read_results_file(folder / RESULTS):
        state.add(result)
    return state


def read_results(folder: Path) -> list[Result]:
    """Each case's latest result."""
    return read_state(folder).results
