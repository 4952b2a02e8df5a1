"""One sentence from an exception. torch's own run to pages, with the cause at the far end."""

import re
from collections.abc import Iterator

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_OPERATORS = (
    re.compile(r"OpOverload\(op='(?P<name>[\w.]+)'"),
    re.compile(r"target=torch\.ops\.(?P<name>\w+\.\w+)"),
    re.compile(r"torch\.ops\.(?P<name>\w+\.\w+)"),
    re.compile(r"\b(?P<name>(?:aten|prims)(?:\.|::)\w+)"),
)
_NEEDS_LIBRARY = re.compile(r"requires the (?P<name>\w+) library")
_LONGEST = 240


class Refusal(Exception):
    """Its message is ours, and is shown as it is."""


def _chain(error: BaseException) -> Iterator[BaseException]:
    """From the outermost to the first cause."""
    link: BaseException | None = error
    while link:
        yield link
        link = link.__cause__


def missing_package(error: BaseException) -> str | None:
    for link in _chain(error):
        if isinstance(link, ModuleNotFoundError) and link.name:
            return link.name.partition(".")[0]
        named = _NEEDS_LIBRARY.search(str(link))
        if named and isinstance(link, ImportError):
            return named["name"].lower()
    return None


def _operator_in(text: str) -> str | None:
    for pattern in _OPERATORS:
        if found := pattern.search(text):
            return found["name"].replace("::", ".")
    return None


def _first_line(error: BaseException) -> str:
    lines = _COLOUR.sub("", str(error)).strip().splitlines()
    if not lines:
        return type(error).__name__
    line = lines[0].strip().rstrip(".:")
    if len(line) > _LONGEST:
        return f"{line[:_LONGEST]}..."
    return line


def explain(error: BaseException) -> str:
    if isinstance(error, Refusal):
        return str(error)
    chain = list(_chain(error))
    sentence = _first_line(chain[-1])
    if type(chain[-1]).__name__ == "GuardOnDataDependentSymNode":
        sentence = "its control flow depends on the values in a tensor"
    operator = _operator_in("\n".join(map(str, reversed(chain))))
    if operator and sentence.startswith("No ONNX function found"):
        return f"the ONNX exporter does not support the operator {operator}"
    if operator:
        return f"{sentence} (operator {operator})"
    return sentence
