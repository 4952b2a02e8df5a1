"""Plain aligned columns. Unlike rich's tables they never wrap or cut a name, and cost nothing at 100,000 rows."""

from collections.abc import Collection, Iterable, Sequence

from rich.cells import cell_len

from ireebench_async.core.text import printable


def table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    right: Collection[str] = (),
    indent: str = "",
) -> str:
    """Columns that are empty in every row are left out."""
    body = [[printable(str(cell)).replace("\n", " ") for cell in row] for row in rows]
    shown = [at for at in range(len(header)) if any(row[at] for row in body)]
    widths = {at: max(cell_len(row[at]) for row in [header, *body]) for at in shown}

    def line(row: Sequence[str]) -> str:
        padded = (
            (row[at], " " * (widths[at] - cell_len(row[at])), header[at] in right) for at in shown
        )
        return (
            indent + "  ".join(gap + text if flush else text + gap for text, gap, flush in padded)
        ).rstrip()

    return "\n".join(map(line, [header, *body]))
