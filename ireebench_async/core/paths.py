"""Names of files that a model, or a stored record, chooses."""

from collections.abc import Iterable

from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError


def check_names(names: Iterable[str], owner: str) -> None:
    """Each must stay inside the folder that it is relative to, on any system."""
    for name in names:
        parts = name.replace("\\", "/").split("/")
        if not parts[0] or ".." in parts or "\0" in name:
            raise CaseError(
                Cause.IMPORT,
                f"{owner} names a file outside its own folder: {name!r}. "
                "Save it again with its weights beside it",
            )
