"""pytest's `-m` expressions: names, with `and`, `or`, `not` and parentheses."""

import re
from collections import deque
from collections.abc import Collection

from ireebench_async.core.errors import UsageError

_TOKEN = re.compile(r"[()]|[^\s()]+")
_NAME = re.compile(r"[\w:+.\[\]\\/-]+")
_KEYWORDS = ("and", "or", "not")
_MOST_TOKENS = 200  # far from Python's limit on recursion


def _is_name(token: str) -> bool:
    return token not in _KEYWORDS and bool(_NAME.fullmatch(token))


def names_in(expression: str) -> list[str]:
    return list(filter(_is_name, _TOKEN.findall(expression)))


class _Evaluation:
    """Each rule reads all of its part, whatever the value, so that a mistake is always found."""

    def __init__(self, expression: str, markers: Collection[str]) -> None:
        self._expression = expression
        self._tokens = deque(_TOKEN.findall(expression))
        self._markers = markers

    def whole(self) -> bool:
        if len(self._tokens) > _MOST_TOKENS:
            raise UsageError(f"--markers has more than {_MOST_TOKENS} words.")
        value = not self._tokens or self._either()
        if self._tokens:
            raise self._expected("`and` or `or`")
        return value

    def _expected(self, what: str) -> UsageError:
        found = f"'{self._tokens[0]}'" if self._tokens else "the end"
        return UsageError(f"--markers '{self._expression}': expected {what}, and found {found}.")

    def _take(self, token: str) -> bool:
        if not self._tokens or self._tokens[0] != token:
            return False
        self._tokens.popleft()
        return True

    def _either(self) -> bool:
        value = self._both()
        while self._take("or"):
            value |= self._both()
        return value

    def _both(self) -> bool:
        value = self._single()
        while self._take("and"):
            value &= self._single()
        return value

    def _single(self) -> bool:
        if self._take("not"):
            return not self._single()
        if self._take("("):
            value = self._either()
            if not self._take(")"):
                raise self._expected("`)`")
            return value
        if not self._tokens or not _is_name(self._tokens[0]):
            raise self._expected("a marker")
        return self._tokens.popleft() in self._markers


def selects(expression: str, markers: Collection[str]) -> bool:
    return _Evaluation(expression, markers).whole()
