"""What undoes a change to a device.

It is data, never commands: every user can write a device's record, and it is applied as root.
"""

import re
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from ireebench_async.device.lease import decode

_CONTROLS = (
    r"(scaling_)?(governor|m(in|ax)_freq)|m(in|ax)_pwrlevel|force_clk_on|idle_timer|power_policy"
    r"|power_dpm_force_performance_level|min_cpus"
)
_TUNABLE = r"/sys/devices/system/cpu/(cpu\d+/)?cpufreq/(policy\d+/)?(?!policy)[\w-]+/\w+"
_CARD = r"GPU-[0-9a-f-]+|\d+"
# All that a record of each kind may name.
_SUBJECTS = {
    "file": rf"/sys/(devices|class)(/\w[\w.:,@+-]*)+/({_CONTROLS})",
    "tunable": _TUNABLE,  # a setting of a governor
    "owner": _TUNABLE,
    "nvidia": _CARD,
    "persistence": _CARD,
    "forward": r"\d+",
    "screen": "",
    "wake_lock": "",
    "adb_root": "",
}
_VALUE = r"[\w-]*"
_WIDER_VALUES = {"tunable": r"[\w :.,-]*", "owner": r"\d+:\d+"}


class Undo(Struct, frozen=True):
    kind: Literal[
        "file",
        "tunable",
        "owner",
        "nvidia",
        "persistence",
        "forward",
        "screen",
        "wake_lock",
        "adb_root",
    ]
    subject: str = ""  # a control's path, a card or a port
    value: str = ""  # what the control held

    @property
    def is_of_a_clock(self) -> bool:
        return self.kind in ("file", "tunable", "owner", "nvidia", "persistence")

    @property
    def is_valid(self) -> bool:
        if not re.fullmatch(_SUBJECTS[self.kind], self.subject):
            return False
        return bool(re.fullmatch(_WIDER_VALUES.get(self.kind, _VALUE), self.value))


def valid_undos(lines: Iterable[str]) -> list[Undo]:
    """Those of a device's record that are safe to apply."""
    decoded = (decode(line, Undo) for line in lines)
    return [undo for undo in decoded if undo and undo.is_valid]


def current_value(text: str) -> str:
    """A control's value. Some list every choice, with the current one in brackets."""
    bracketed = re.search(r"\[(?P<choice>.+?)\]", text)
    if bracketed:
        return bracketed["choice"]
    return text.strip()
