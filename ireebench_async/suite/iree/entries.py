"""From the tests that the readers find to entries of a suite."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

from msgspec.structs import replace

from ireebench_async.core.case import Model, Variant
from ireebench_async.core.errors import UsageError
from ireebench_async.core.matrix import Driver, Matrix
from ireebench_async.suite.entries import Entry, entries_of
from ireebench_async.suite.iree.base import Stated
from ireebench_async.support.config import Table


def entries_of_tests(
    tests: Sequence[Stated], overrides: Table, variants: dict[str, Variant]
) -> Iterator[Entry]:
    if tests and overrides.keys() & {"llm", "static"}:
        raise UsageError(
            "IREE's tests run as their files say: neither as language models nor static."
        )
    for stated in tests:
        test = stated.test
        if test.skip:
            model = Model(name=stated.name, source=test.file, test=test)
            yield Entry(model, Matrix(drivers=(cast(Driver, stated.driver),)))
            continue
        table = {key: value for key, value in stated.table.items() if value}
        table |= {"name": stated.name, "drivers": [stated.driver]}
        base = stated.base or Path(test.file).parent
        for entry in entries_of(table, base, test.file, overrides, variants):
            yield replace(entry, model=replace(entry.model, test=test))
