"""What produced a run's numbers: each model's inputs and notes, and the versions, each once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ireebench_async.core.result import Result
from ireebench_async.record.describe import maker
from ireebench_async.views.ranking import in_order

_MOST_INPUTS = 6


class Origin(NamedTuple):
    model: str
    lines: list[str]


def _inputs(result: Result) -> str:
    shown = [f"{each.name} {each.type}" for each in result.inputs[:_MOST_INPUTS]]
    if len(result.inputs) > _MOST_INPUTS:
        shown.append(f"{len(result.inputs) - _MOST_INPUTS} more")
    return f"Fed {', '.join(shown)}"


def _title(result: Result) -> str:
    title = result.model
    if result.repository:
        title += f" ({result.repository})"
    if result.shape:
        title += f" at {result.shape}"
    return title


def _lines(result: Result) -> Iterator[str]:
    if result.inputs:
        yield _inputs(result)
    yield from result.notes


class Place(NamedTuple):
    runtime: str
    device: str


def _scope(own: set[Place], every: set[Place]) -> str:
    runtimes = {place.runtime for place in own}
    devices = {place.device for place in own}
    parts = []
    if runtimes != {place.runtime for place in every}:
        parts.append(", ".join(sorted(runtimes)))
    if devices != {place.device for place in every if place.runtime in runtimes}:
        parts.append(f"on {', '.join(sorted(devices, key=in_order))}")
    return " ".join(parts)


def origins(results: Iterable[Result]) -> list[Origin]:
    """A note that holds for only some of a model's runtimes or devices names them."""
    lines: defaultdict[str, defaultdict[str, set[Place]]] = defaultdict(lambda: defaultdict(set))
    places: defaultdict[str, set[Place]] = defaultdict(set)
    for result in results:
        if result.status != "ok" or result.is_untimed:
            continue
        title = _title(result)
        place = Place(result.runtime, result.device)
        places[title].add(place)
        for line in _lines(result):
            lines[title][line].add(place)

    def scoped(title: str, line: str) -> str:
        scope = _scope(lines[title][line], places[title])
        return f"{line} ({scope})" if scope else line

    titles = sorted(lines, key=in_order)
    return [Origin(title, [scoped(title, line) for line in lines[title]]) for title in titles]


def versions(results: Iterable[Result]) -> list[str]:
    timed = (result for result in results if result.status == "ok" and result.built_with)
    return sorted({f"{result.runtime}: {maker(result.built_with)}" for result in timed})
