"""What `tune` prints at its end."""

from collections.abc import Iterator, Sequence

from ireebench_async.artifacts.targets import lowers_precision
from ireebench_async.core.case import CPU_DRIVERS
from ireebench_async.core.result import Ratio
from ireebench_async.core.text import latency, listed, plural, printable
from ireebench_async.core.tuning import Loser, Peer, Tuned, Worth
from ireebench_async.views.table import table

_HEADER = ("device", "build", "latency", "tuned is", "notes")


def _times(ratio: Ratio) -> str:
    """Of tuned over another, in the direction that makes it above 1."""
    if ratio.estimate <= 1:
        return f"{1 / ratio.estimate:.2f}x faster [{1 / ratio.high:.2f}, {1 / ratio.low:.2f}]"
    return f"{ratio.estimate:.2f}x slower [{ratio.low:.2f}, {ratio.high:.2f}]"


def _verified(build: Tuned | Peer) -> str:
    if not build.verified:
        return "NOT VERIFIED"
    return "verified by a weaker check" if build.check == "weaker" else "verified"


def _checked(answer: Tuned) -> str:
    words = _verified(answer)
    if lowers_precision(answer.flags) and answer.output_error is not None:
        words += f" at LOWER PRECISION, with errors up to {answer.output_error:.2g}"
    return words


def _rows(answer: Tuned) -> Iterator[list[str]]:
    if not (answer.default_ns and answer.tuned_ns and answer.ratio):
        return
    device = answer.device
    default = latency(answer.default_ns)
    if answer.status == "default":
        yield [device, "default", default, "", ", ".join([_checked(answer), *answer.remarks])]
    else:
        notes = [_checked(answer)]
        if answer.driver in CPU_DRIVERS:
            notes.insert(0, f"{answer.driver} on {plural(answer.threads, 'thread')}")
        yield [device, "tuned", latency(answer.tuned_ns), "", ", ".join(notes)]
        notes = ["unoptimised", plural(answer.pairs, "pair"), *answer.remarks]
        if answer.verdict != "faster":
            notes.append(f"{answer.verdict} on this twin")
        yield [device, "default", default, _times(answer.ratio), ", ".join(notes)]
    for peer in answer.peers:
        name = f"{peer.runtime} {peer.driver}"
        if peer.latency_ns and peer.ratio:
            remark = f"{plural(peer.threads, 'thread')}, {_verified(peer)}"
            yield [device, name, latency(peer.latency_ns), _times(peer.ratio), remark]
        else:
            yield [device, name, "", "", f"not measured: {peer.error}"]


def _worth(worth: Worth) -> str:
    mark = " *" if worth.on_earlier_build else ""
    if worth.is_needed:
        return f"it fails{mark}"
    if worth.slowdown is None:
        return "no time to try"
    return f"about {worth.slowdown:.2f}x the time{mark}"


def _outcome(answer: Tuned) -> str:
    tried = plural(answer.tried, "candidate")
    if answer.status == "failed":
        return "Not tuned."
    if answer.status == "default":
        return f"Nothing was shown to be faster than the default, of {tried}."
    if answer.status == "faster":
        return f"The best of {tried}:"
    if not answer.speedup_in_search:
        return f"Cut short after {tried}, with nothing faster than the default so far."
    return (
        f"Cut short after {tried}. The best so far looked {answer.speedup_in_search:.1f}x faster, "
        f"which is NOT CONFIRMED. It is {_checked(answer)}:"
    )


def _loser(loser: Loser) -> Iterator[str]:
    yield f"  {loser.cause}: {loser.error}"
    yield f"    with: {loser.choices}"
    yield f"    see it: {loser.command}"


def _search(answers: Sequence[Tuned]) -> Iterator[str]:
    """The answers of one search differ only in what was measured."""
    first = next((answer for answer in answers if answer.status != "failed"), answers[0])
    devices = list(dict.fromkeys(answer.device for answer in answers))
    yield f"{first.case.replace('/iree/default/', ', ')} on {listed(devices)}"
    rows = [row for answer in answers for row in _rows(answer)]
    if rows:
        yield table(_HEADER, rows, right=["latency"], indent="  ")
    yield from (f"  {answer.device}: failed: {answer.error}" for answer in answers if answer.error)
    yield f"  {_outcome(first)}"
    if first.worth:
        worths = ([_worth(worth), worth.choice] for worth in first.worth)
        yield table(["without it", "choice"], worths, indent="    ")
    if any(worth.on_earlier_build for worth in first.worth):
        yield "    * as seen on an earlier build of the search"
    if first.choices and first.compile_command:
        yield f"  To compile it yourself:\n    {first.compile_command}"
    yield from (f"  {note.rstrip(' .')}." for note in first.notes)
    if first.failures:
        yield f"  {plural(len(first.failures), 'candidate')} failed, which may be worth reporting:"
        yield from (f"  {line}" for loser in first.failures for line in _loser(loser))


def tuning_summary(searches: Sequence[Sequence[Tuned]]) -> str:
    return printable("\n\n".join("\n".join(_search(answers)) for answers in searches))
