"""What produced a run's numbers: each model's inputs and notes, and the versions, each once."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ireebench_async.core.result import Result
from ireebench_async.record.describe import maker

_MOST_INPUTS = 6


class Origin(NamedTuple):
    model: str
    lines: list[str]


def _inputs(result: Result) -> str:
    shown = [f"{each.name} {each.type}" for each in result.inputs[:_MOST_INPUTS]]
    if len(result.inputs) > _MOST_INPUTS:
        shown.append(f"{len(result.inputs) - _MOST_INPUTS} more")
    return f"Fed {', '.join(shown)}"


def origins(results: Iterable[Result]) -> list[Origin]:
    """A note that holds for only some of a model's runtimes names them."""
    lines: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    runtimes: defaultdict[str, set[str]] = defaultdict(set)
    for result in results:
        if result.status != "ok":
            continue
        model = f"{result.model} ({result.repository})" if result.repository else result.model
        runtimes[model].add(result.runtime)
        inputs = [_inputs(result)] if result.inputs else []
        for line in [*inputs, *result.notes]:
            lines[model][line].add(result.runtime)

    def scoped(model: str, line: str) -> str:
        own = lines[model][line]
        return line if own == runtimes[model] else f"{line} ({', '.join(sorted(own))})"

    return [
        Origin(model, [scoped(model, line) for line in lines[model]]) for model in sorted(lines)
    ]


def versions(results: Iterable[Result]) -> list[str]:
    timed = (result for result in results if result.status == "ok" and result.built_with)
    return sorted({f"{result.runtime}: {maker(result.built_with)}" for result in timed})
