"""The probe's reply, taken apart into its sections."""

from ireebench_async.core.text import integer, printable

# Starts each section. The probe's `section NAME` prints it, and then the name.
HEADING = "@@ireebench "
_UNSET = "*"  # printed for a variable that is not set, since an empty one means something else


def first_word(text: str) -> str:
    return next(iter(text.split()), "")


class ProbeReply:
    """A section that the machine did not print reads as empty."""

    def __init__(self, output: bytes) -> None:
        self.sections: dict[str, str] = {}
        for part in printable(output).split(HEADING)[1:]:
            name, _, body = part.partition("\n")
            self.sections[name] = body.strip()

        uname = iter(self.text("uname").split())
        self.system = next(uname, "")
        self.hostname = next(uname, "")
        self.kernel = next(uname, "")
        self.machine = next(uname, "")
        self.home = self.text("home")
        self.programs = self.text("programs").split()
        self.uid = integer(first_word(self.pairs("status").get("Uid", "")))

    def text(self, section: str) -> str:
        return self.sections.get(section, "")

    def pairs(self, section: str, separator: str = ":") -> dict[str, str]:
        """A section whose lines are each a key and a value."""
        pairs = {}
        for line in self.text(section).splitlines():
            key, _, value = line.partition(separator)
            pairs[key.strip()] = value.strip()
        return pairs

    def properties(self) -> dict[str, str]:
        """What every platform keeps in `Profile.properties`."""
        variables = self.pairs("visible", "=")
        properties = {name: value for name, value in variables.items() if value != _UNSET}
        for name in ("board", "compatible"):
            if name in self.sections:
                properties[name] = self.sections[name]
        properties["programs"] = " ".join(self.programs)
        return properties
