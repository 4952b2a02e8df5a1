"""Reading a run's journal. It is the record from which everything else can be rebuilt."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from ireebench_async.core.errors import NewerFormat, UsageError
from ireebench_async.core.events import Event, RunStarted
from ireebench_async.core.result import RUN_FORMAT, Result
from ireebench_async.record.state import RunState

JOURNAL = "events.jsonl"
RESULTS = "results.jsonl"
_EVENTS = msgspec.json.Decoder(Event)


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


def read_events(folder: Path) -> Iterator[Event]:
    with journal_of(folder).open("rb") as file:
        whole_lines = (line for line in file if line.endswith(b"\n"))
        yield from filter(None, map(parse_event, whole_lines))


def _read_results_file(path: Path) -> list[Result]:
    try:
        return msgspec.json.Decoder(Result).decode_lines(path.read_bytes())
    except msgspec.DecodeError as error:
        raise UsageError(f"{path}: damaged: {error}.") from None


def read_state(folder: Path) -> RunState:
    state = RunState()
    only_results_were_kept = (folder / RESULTS).exists() and not (folder / JOURNAL).exists()
    if only_results_were_kept:
        for result in _read_results_file(folder / RESULTS):
            state.add(result)
    else:
        for event in read_events(folder):
            state.apply(event)
    return state


def read_results(folder: Path) -> list[Result]:
    """Each case's latest result."""
    return read_state(folder).results
