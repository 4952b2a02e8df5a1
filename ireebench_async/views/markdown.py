"""Markdown in which users' text stays text."""

import re
from collections.abc import Collection, Iterable, Sequence

from ireebench_async.core.text import printable

Row = Sequence[object]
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


class Strong(str):
    """A cell in bold."""


def _cell(value: object) -> str:
    text = inert(value)
    if text and isinstance(value, Strong):
        return f"**{text}**"
    return text


def _table_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def markdown_table(
    header: Sequence[str],
    all_rows: Iterable[Row],
    *,
    right: Collection[str] = (),
    room: int = _SECTION_CHARACTERS,
    is_sparse: bool = False,
) -> str:
    """Of as many rows as there is room for. A sparse one leaves out its empty columns."""
    rows = list(all_rows)
    if not rows:
        return ""
    columns = [at for at in range(len(header)) if not is_sparse or any(row[at] for row in rows)]
    rules = ("--:" if header[at] in right else "---" for at in columns)
    lines = [_table_line(inert(header[at]) for at in columns), f"|{'|'.join(rules)}|"]
    characters = 0
    for shown, row in enumerate(rows):
        if characters > room:
            lines += ["", f"{len(rows) - shown:,} more are in the HTML report."]
            break
        line = _table_line(_cell(row[at]) for at in columns)
        lines.append(line)
        characters += len(line)
    return "\n".join(lines)


def section(
    title: str, header: Sequence[str], rows: Iterable[Row], room: int = _SECTION_CHARACTERS
) -> str:
    """Nothing, if there are no rows."""
    body = markdown_table(header, rows, room=room)
    return body and f"### {inert(title)}\n\n{body}"


def folded(summary: str, body: str) -> str:
    """Closed until it is clicked. The summary is ours, and never a user's text."""
    return body and f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def code_block(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{printable(text)}\n{fence}"
