"""Short names for cases: what all of them have in common is said once."""

from collections.abc import Iterable
from typing import NamedTuple

from ireebench_async.core.key import CaseKey


class ShortNames(NamedTuple):
    by_key: dict[str, str]
    common: str  # such as iree/default/big


def short_names(cases: Iterable[str]) -> ShortNames:
    keys = {case: CaseKey.parse(case) for case in cases}
    parsed = {case: key for case, key in keys.items() if key}
    if len(parsed) < len(keys):
        return ShortNames({case: case for case in keys}, "")
    setups = {
        case: str(key).removeprefix(f"{key.model}/").split("/") for case, key in parsed.items()
    }
    first = next(iter(setups.values()), [])
    common = [
        part
        for at, part in enumerate(first)
        if all(each[at : at + 1] == [part] for each in setups.values())
    ]
    names = {
        case: "/".join([key.model, *(part for part in setups[case] if part not in common)])
        for case, key in parsed.items()
    }
    if len(set(names.values())) < len(names):
        return ShortNames({case: case for case in keys}, "")
    return ShortNames(names, "/".join(common))
