"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

from ireebench_async.core.text import printable

Row = Sequence[object]
# GitHub refuses a comment of over 65,536 characters.
_SECTION_CHARACTERS = 10_000
_CELL_CHARACTERS = 400
_MARKUP = re.compile(r"[\\`*_\[\]|~!$]")
_START_OF_LINK = re.compile(r"@|#|:(?=//)|\bwww")
_ZERO_WIDTH_SPACE = "&#8203;"


def inert(value: object) -> str:
    """On one line, and with no meaning in Markdown."""
    text = " ".join(printable(str(value)).split())[:_CELL_CHARACTERS]
    text = _MARKUP.sub(r"\\\g<0>", text)
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # This keeps @names, #numbers and addresses from becoming links.
    return _START_OF_LINK.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)


def _table_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def section(
    title: str, header: Sequence[str], all_rows: Iterable[Row], room: int = _SECTION_CHARACTERS
) -> str:
    """A table of as many rows as there is room for. Nothing, if there are none."""
    rows = list(all_rows)
    if not rows:
        return ""
    lines = [f"### {title}", "", _table_line(header), "|---" * len(header) + "|"]
    characters = 0
    for shown, row in enumerate(rows):
        if characters > room:
            lines += ["", f"{len(rows) - shown:,} more are in the HTML report."]
            break
        line = _table_line(map(inert, row))
        lines.append(line)
        characters += len(line)
    return "\n".join(lines)
