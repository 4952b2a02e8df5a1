"""A tool's peak memory. Each meter asks the kernel when the tool has ended, which polling /proc would miss."""

import re
from collections.abc import Sequence

from ireebench_async.core.hardware import Profile
from ireebench_async.transport.shell import words

_PERL = (
    '$status = system {$ARGV[0]} @ARGV; $usage = "\\0" x 144; syscall(%d, -1, $usage); '
    'print STDERR "Max RSS (KiB): ", (unpack "q5", $usage)[4], "\\n"; '
    "exit($status < 0 ? 127 : $status & 127 ? 128 + ($status & 127) : $status >> 8)"
)
_GETRUSAGE = {"x86_64": 98, "aarch64": 165, "riscv64": 165}
_WORDY = {"toybox": "/system/bin/time -v", "bsd": "/usr/bin/time -l"}
_OWN_LINES = re.compile(rb"(?m)Max RSS \(KiB\): \d+\n|^Command (?:exited|terminated) .*\n")


def metered(argv: Sequence[str], profile: Profile) -> str:
    """Shell lines with the tool's own status. The peak is then in `$metered`, or at the end of stderr."""
    meter, command = profile.memory_meter, words(argv)
    if meter in _WORDY:
        # toybox reports signal N as status N, which the shell between puts right. Its report is written
        # a byte at a time, and each would be a packet.
        between = """sh -c '"$@" 2>&4 4>&-; exit $?' sh"""
        return f"{{ metered=$({_WORDY[meter]} {between} {command} 2>&1 >&3 3>&-); }} 3>&1 4>&2"
    if meter == "gnu":
        return f"/usr/bin/time -f 'Max RSS (KiB): %M' {command}"
    if meter == "perl" and profile.cpu.arch in _GETRUSAGE:
        return f"{words(['perl', '-e', _PERL % _GETRUSAGE[profile.cpu.arch]])} -- {command}"
    return command


def without_meter(stderr: bytes) -> bytes:
    return _OWN_LINES.sub(b"", stderr)


def peak_bytes(report: bytes) -> int | None:
    found = re.search(rb"Max RSS \(KiB\): (\d+)|(\d+) +maximum resident set size", report)
    return (int(found[1]) << 10 if found[1] else int(found[2])) if found else None
