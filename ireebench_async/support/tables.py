"""The table of a seam's implementations."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any


def load_table(package: str, attribute: str, modules: Iterable[str]) -> dict[str, Any]:
    """Each module's `attribute`, by its `name`, so that a new implementation is one line.

    Each module annotates the attribute with its protocol, and that is where mypy checks it.
    """
    entries = [getattr(import_module(f"{package}.{module}"), attribute) for module in modules]
    return {entry.name: entry for entry in entries}
