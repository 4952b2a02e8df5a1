"""Shell scripts that are kept in `.sh` files, where shellcheck can read them."""

from functools import cached_property
from pathlib import Path
from shlex import quote


class Script:
    """A file beside the module that uses it, as in `Script(__file__, "probe.sh")`.

    No line of it may be inside a quoted text or a here-document, since lines are trimmed.
    """

    def __init__(self, module_file: str, name: str) -> None:
        self._path = Path(module_file).with_name(name)

    @cached_property
    def text(self) -> str:
        """Without comments and indentation: a shell reads its input a byte at a time."""
        lines = (line.strip() for line in self._path.read_text(encoding="utf-8").splitlines())
        return "\n".join(line for line in lines if line and not line.startswith("#"))

    def with_variables(self, **values: object) -> str:
        """The script, after a line that sets these shell variables. Each value stays one text."""
        assignments = " ".join(f"{name}={quote(str(value))}" for name, value in values.items())
        return f"{assignments}\n{self.text}"
