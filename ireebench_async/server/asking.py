"""What a request may hold, and how it is refused."""

from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from ireebench_async.core.errors import UsageError

T = TypeVar("T", bound=Struct)
Json = dict[str, Any]
Id = Annotated[int, Meta(ge=0, le=10**15)]
Text = Annotated[str, Meta(max_length=1000)]
Texts = Annotated[list[Text], Meta(max_length=100)]


class Asked(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A path's parts and a query, or a body. Each route has a subclass."""


class NotFound(UsageError):
    pass


def from_query(pairs: Iterable[tuple[str, str]], kind: type[T]) -> T:
    lists = {each.name for each in msgspec.structs.fields(kind) if each.type == Texts}
    fields: Json = {}
    for name, value in pairs:
        if name in lists:
            fields.setdefault(name, []).append(value)
        elif name in fields:
            raise UsageError(f"`{name}` is given twice.")
        else:
            fields[name] = value
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"a bad address: {error}.") from None


def from_body(body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"a bad body: {error}.") from None


def has_words(query: str, *texts: str | None) -> bool:
    """Whether each of its words is in one of the texts, in any case."""
    whole = " ".join(filter(None, texts)).casefold()
    return all(word in whole for word in query.casefold().split())
