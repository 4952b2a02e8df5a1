"""A tool's peak memory.

Each meter asks the kernel once the tool has ended. Polling /proc would miss a short peak.
"""

import re

from ireebench_async.instruments.base import Fragments, Instrument, Observation, Placement
from ireebench_async.transport.shell import words

PEAK_MEMORY = "peak_memory_bytes"

# Runs its arguments, calls getrusage(RUSAGE_CHILDREN) by number, and exits as a shell would.
_PERL = (
    '$status = system {$ARGV[0]} @ARGV; $usage = "\\0" x 144; syscall(%d, -1, $usage); '
    'print STDERR "Max RSS (KiB): ", (unpack "q5", $usage)[4], "\\n"; '
    "exit($status < 0 ? 127 : $status & 127 ? 128 + ($status & 127) : $status >> 8)"
)
_GETRUSAGE = {"x86_64": 98, "aarch64": 165, "riscv64": 165}
_GNU_TIME = "/usr/bin/time -f 'Max RSS (KiB): %M'"
# BusyBox reports signal N as status N, which a shell in between puts right.
_TERSE_TIMES = {"gnu": _GNU_TIME, "busybox": f"""{_GNU_TIME} sh -c '"$@"; exit $?' sh"""}
_ADDED_LINES = rb"(?m)Max RSS \(KiB\): \d+\n|^Command (?:exited|terminated) .*\n"
_WORDY_TIMES = {"toybox": "/system/bin/time -v", "bsd": "/usr/bin/time -l"}
_PEAK = re.compile(
    r"Max RSS \(KiB\): (?P<kibibytes>\d{1,18})|(?P<bytes>\d{1,18}) +maximum resident set size"
)


class Memory(Instrument):
    name = "memory"

    def fragments(self, placement: Placement) -> Fragments | None:
        meter = placement.profile.memory_meter
        arch = placement.profile.cpu.arch
        if meter in _WORDY_TIMES:
            return _captured(_WORDY_TIMES[meter])
        if meter in _TERSE_TIMES:
            return Fragments(wrapper=_TERSE_TIMES[meter], stderr_lines=_ADDED_LINES)
        if meter == "perl" and arch in _GETRUSAGE:
            perl = words(["perl", "-e", _PERL % _GETRUSAGE[arch], "--"])
            return Fragments(wrapper=perl, stderr_lines=_ADDED_LINES)
        return None

    def read(self, section: str, placement: Placement) -> Observation:
        peaks = list(_PEAK.finditer(section))
        if not peaks:
            return Observation()
        peak = peaks[-1]  # the meter speaks after the tool, which may have printed such a line too
        if peak["kibibytes"]:
            return Observation(metrics={PEAK_MEMORY: int(peak["kibibytes"]) * 1024})
        return Observation(metrics={PEAK_MEMORY: int(peak["bytes"])})


def peak_bytes(observation: Observation) -> int | None:
    """The metric as the whole number that results store."""
    if PEAK_MEMORY not in observation.metrics:
        return None
    return int(observation.metrics[PEAK_MEMORY])


def _captured(time: str) -> Fragments:
    """For a `time` with a long report, which is kept in a variable until the end.

    toybox writes it a byte at a time, and each would be a packet. The tool's own stdout and
    stderr go round the capture, on descriptors 3 and 4.
    """
    # toybox reports signal N as status N, which a shell in between puts right.
    between = """sh -c '"$@" 2>&4 4>&-; exit $?' sh"""
    capture = f'memory_report=$({time} {between} "$@" 2>&1 >&3 3>&-)'
    # No program can run a shell function, so no instrument above this one may have a wrapper.
    return Fragments(
        before=f"memory_meter() {{ {{ {capture}; }} 3>&1 4>&2; }}",
        wrapper="memory_meter",
        report='echo "$memory_report"',
    )


INSTRUMENT: Instrument = Memory()
