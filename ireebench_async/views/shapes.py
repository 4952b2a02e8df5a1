"""A model that was timed at several sizes: shape against runtime."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ireebench_async.core.key import CaseKey
from ireebench_async.core.result import Result
from ireebench_async.core.text import latency
from ireebench_async.views.ranking import in_order


class ShapeTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def per_second(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"


def _cell(result: Result | None) -> str:
    if not result:
        return ""
    if not result.latency_ns or not result.items_per_s:
        return result.status
    cell = f"{latency(result.latency_ns.median)}, {per_second(result.items_per_s)} items/s"
    if result.check != "independent":
        cell += " *"  # see the footnote
    return cell


def _setup(result: Result) -> str:
    """Its key, without the model and the shape."""
    key = CaseKey.parse(result.case)
    assert key
    return result.case.removeprefix(f"{key.model}/").replace(f"/{result.shape}", "")


FOOTNOTE = "* not verified, or only by a weaker check"


def shape_tables(results: Iterable[Result]) -> Iterator[ShapeTable]:
    results = list(results)
    timed = {result.model for result in results if result.latency_ns and not result.llm}
    by_model: defaultdict[tuple[str, str], dict[tuple[str, str], Result]] = defaultdict(dict)
    for result in results:
        if result.shape and not result.llm and result.model in timed and CaseKey.parse(result.case):
            by_model[result.slot, result.model][result.shape, _setup(result)] = result
    for (slot, model), cells in sorted(by_model.items()):
        shapes = sorted({shape for shape, _ in cells}, key=in_order)
        setups = sorted({setup for _, setup in cells})
        rows = [[shape, *(_cell(cells.get((shape, each))) for each in setups)] for shape in shapes]
        title = f"{model} on {slot}, by shape"
        if any(cell.endswith("*") for row in rows for cell in row):
            title += f" ({FOOTNOTE})"
        yield ShapeTable(title, ["shape", *setups], rows)
