"""Saying in one line why the compiler failed. Its log has the rest."""

import dataclasses
import re

from ireebench_async.core.text import excerpt, printable
from ireebench_async.support.process import Completed, describe_status

_ILLEGAL_OPERATION = re.compile(rb"failed to legalize (?:unresolved )?operation '(?P<name>.+?)'")
_TORCH_OPERATOR = re.compile(rb'torch\.operator(?: |".*?name = )"(?P<name>.+?)"')
_CRASH_NOTICE = re.compile(rb"(?i)include the crash backtrace|^Stack dump", re.MULTILINE)
_FRAME = re.compile(rb"(?m)^ *#\d+ 0x\w+ (?P<function>[A-Za-z_][\w:]*)")
# These are on every stack, on the way from the fault to its report.
_REPORTING = re.compile(
    rb"llvm::sys::|SignalHandler|_|raise|abort|gsignal|llvm::report_|llvm::llvm_un"
)
_ASSERTION = re.compile(rb"(?m)Assertion .{1,200} failed|^LLVM ERROR: .{1,200}")
# A target's description, with the CPU's whole list of features, is in many errors.
_TARGET = re.compile(rb'#hal\.(?:executable|device)\.target<(?P<name>"[^"]*").*')
_LONG_PATH = re.compile(rb"(?m)^/\S*/named/\w+/")
_BRIEF = 120
_CRASHED = "iree-compile crashed, which is a bug in IREE"


def _crash(done: Completed) -> str:
    details = [describe_status(done.status)]
    assertion = _ASSERTION.search(done.stderr)
    frames = [frame["function"] for frame in _FRAME.finditer(done.stderr)]
    top = next((frame for frame in frames if not _REPORTING.match(frame)), None)
    if assertion:
        details.append(printable(assertion[0]))
    elif top:
        details.append(f"in {printable(top).strip(':').rpartition('::')[2]}")
    return f"{_CRASHED} (it {', '.join(details)})"


def _unsupported_operator(done: Completed) -> str | None:
    illegal = _ILLEGAL_OPERATION.search(done.stderr)
    if not illegal or illegal["name"].startswith(b"torch.constant"):  # a leftover of another one
        return None
    # An imported operator is the operation `torch.operator`, with its own name beside that.
    operator = _TORCH_OPERATOR.search(done.stderr) or illegal
    return printable(operator["name"])


def describe_failure(done: Completed) -> str:
    if _CRASH_NOTICE.search(done.stderr):
        return _crash(done)
    said = _LONG_PATH.sub(b"", _TARGET.sub(rb"\g<name>", done.stderr))
    problem = f"iree-compile {dataclasses.replace(done, stderr=said).problem}"
    if operator := _unsupported_operator(done):
        return f"{problem} (unsupported operator {operator})"
    return problem


def describe_briefly(done: Completed) -> str:
    if _CRASH_NOTICE.search(done.stderr):
        return _CRASHED
    if operator := _unsupported_operator(done):
        return f"IREE does not support the operator {operator.removeprefix('torch.')}"
    said = excerpt(done.stderr.partition(b"error: ")[2].partition(b"\n")[0], _BRIEF)
    if said:
        return f"iree-compile says: {said.partition(': %')[0]}"  # without the operation's text
    return f"iree-compile {done.problem}"
