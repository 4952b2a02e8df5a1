"""B against A as Markdown that fits a pull request's comment."""

import itertools
from collections.abc import Iterator, Sequence

from ireebench_async.core.difference import Contrast
from ireebench_async.core.events import Conclusion
from ireebench_async.record.conclusion import ALL_INCONCLUSIVE
from ireebench_async.views import contrast as words
from ireebench_async.views.contrast import COLUMNS, NUMBERS, Line
from ireebench_async.views.growth import GROWTH_COLUMNS
from ireebench_async.views.markdown import Strong, folded, inert, markdown_table

_ROWS_ON_A_SCREEN = 16
_TABLE_CHARACTERS = 20_000
_MOST_DISPATCH_TABLES = 10
_MOST_REMARKS = 12


def _rows(lines: Sequence[Line]) -> Iterator[list[object]]:
    emphasised = {COLUMNS.index("change"), COLUMNS.index("verdict")}
    for line in lines:
        yield [
            Strong(cell) if line.tone and at in emphasised else cell
            for at, cell in enumerate(line.cells)
        ]


def _table(lines: Sequence[Line]) -> str:
    return markdown_table(
        COLUMNS, _rows(lines), right=NUMBERS, room=_TABLE_CHARACTERS, is_sparse=True
    )


def _tables(lines: Sequence[Line]) -> list[str]:
    if len(lines) <= _ROWS_ON_A_SCREEN:
        return [_table(lines)]
    quiet = [line for line in lines if line.is_quiet]
    tables = [_table([line for line in lines if not line.is_quiet])]
    if quiet:
        tables.append(folded(f"{len(quiet):,} that are the same", _table(quiet)))
    return tables


def _remarks(contrast: Contrast, conclusion: Conclusion | None) -> Iterator[str]:
    if conclusion:
        is_inconclusive = ALL_INCONCLUSIVE in conclusion.headline.lower()
        has_trouble = conclusion.status not in (0, 3) or ";" in conclusion.headline
        if is_inconclusive or has_trouble:
            yield f"**{inert(conclusion.headline)}.**"
        yield from map(inert, conclusion.details[:_MOST_REMARKS])
    yield from (f"{inert(note)}." for note in contrast.notes[:_MOST_REMARKS])


def comment(contrast: Contrast, conclusion: Conclusion | None = None) -> str:
    lines, common = words.lines(contrast)
    sides = [f"**A:** {inert(contrast.a)}", f"**B:** {inert(contrast.b)}"]
    sides += map(inert, words.difference_lines(contrast.differences, contrast.unchanged))
    dispatches = itertools.islice(words.dispatch_tables(contrast), _MOST_DISPATCH_TABLES)
    where = [
        f"{inert(title)}:\n\n{markdown_table(GROWTH_COLUMNS, rows, right=GROWTH_COLUMNS[1:])}"
        for title, rows in dispatches
    ]
    blocks = [
        f"## {inert(words.headline(contrast))}",
        " ".join(map(inert, words.means(contrast))),
        "\n".join(f"- {line}" for line in sides),
        *_tables(lines),
        inert(common),
        folded("Dispatches", "\n\n".join(where)),
        *_remarks(contrast, conclusion),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
