"""Reading a run's journal. It is the record from which everything else can be rebuilt."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from ireebench_async.core.errors import UsageError
from ireebench_async.core.events import CaseFinished, Event, RunStarted
from ireebench_async.core.result import RUN_FORMAT, Result

JOURNAL, RESULTS = "events.jsonl", "results.jsonl"
_EVENTS = msgspec.json.Decoder(Event)
Results = dict[tuple[str, str], Result]


def parse_event(line: bytes) -> Event | None:
    """None for a line that a crash cut short."""
    try:
        event: Event = _EVENTS.decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    if isinstance(event, RunStarted) and event.format > RUN_FORMAT:
        raise UsageError(
            f"this run has format {event.format}, and this ireebench reads up to {RUN_FORMAT}. Upgrade it."
        )
    return event


def journal_of(folder: Path) -> Path:
    if not (folder / JOURNAL).is_file():
        raise UsageError(f"{folder}: not a run's folder: it has no {JOURNAL}.")
    return folder / JOURNAL


def read_events(folder: Path) -> Iterator[Event]:
    with journal_of(folder).open("rb") as file:
        for line in file:
            if line.endswith(b"\n") and (event := parse_event(line)):
                yield event


def is_settled(result: Result) -> bool:
    """Whether a resume keeps it, provided that the same bytes would run. The rest are tried again."""
    return result.fingerprint is not None and result.status != "skipped" and not result.retryable


def apply(results: Results, event: Event) -> None:
    if isinstance(event, CaseFinished):
        results[event.result.identity] = event.result
    elif isinstance(event, RunStarted) and event.resumed:
        for identity in [
            identity for identity, result in results.items() if not is_settled(result)
        ]:
            del results[identity]


def fold_results(events: Iterable[Event]) -> Results:
    """Each case's latest result."""
    results: Results = {}
    for event in events:
        apply(results, event)
    return results


def read_results(folder: Path) -> list[Result]:
    if (folder / JOURNAL).exists() or not (folder / RESULTS).exists():
        return list(fold_results(read_events(folder)).values())
    try:  # only the results were kept
        return msgspec.json.Decoder(Result).decode_lines((folder / RESULTS).read_bytes())
    except msgspec.DecodeError as error:
        raise UsageError(f"{folder / RESULTS}: damaged: {error}.") from None
