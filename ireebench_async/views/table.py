"""Plain aligned columns.

Unlike rich's tables they never wrap or cut a name, and cost nothing at 100,000 rows.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from ireebench_async.core.text import printable


@dataclass(frozen=True)
class _Column:
    position: int
    width: int  # in a terminal's cells, of which some characters take two
    flush_right: bool

    def cell_in(self, row: Sequence[str]) -> str:
        text = row[self.position]
        gap = " " * (self.width - cell_len(text))
        if self.flush_right:
            return gap + text
        return text + gap


def _on_one_line(cell: object) -> str:
    return printable(str(cell)).replace("\n", " ")


def table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    right: Collection[str] = (),
    indent: str = "",
) -> str:
    """`right` names the columns to align to the right. Those empty in every row are left out."""
    body = [[_on_one_line(cell) for cell in row] for row in rows]
    columns = []
    for position, name in enumerate(header):
        cells = [row[position] for row in body]
        if any(cells):
            width = max(map(cell_len, [name, *cells]))
            columns.append(_Column(position, width, flush_right=name in right))

    def line(row: Sequence[str]) -> str:
        text = "  ".join(column.cell_in(row) for column in columns)
        return (indent + text).rstrip()

    return "\n".join(line(row) for row in [header, *body])
