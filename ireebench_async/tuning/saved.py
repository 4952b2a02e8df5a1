"""Candidates as an ordinary suite file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import tomlkit
from msgspec.structs import replace

from ireebench_async.artifacts.model_files import with_moved_files
from ireebench_async.core.case import EXPORT_ROUTES, Model, Variant
from ireebench_async.core.device import Device
from ireebench_async.core.text import printable
from ireebench_async.core.tuning import Tuned
from ireebench_async.suite.entries import Entry
from ireebench_async.suite.suite import SUITE_FORMAT
from ireebench_async.support.config import Table
from ireebench_async.tuning.sites import Site


def _near(location: str, folder: Path) -> str:
    """Relative if it is in the suite's folder or below, so that the two can move together."""
    if os.path.isabs(location) and Path(location).is_relative_to(folder):
        return os.path.join(os.curdir, Path(location).relative_to(folder))
    return location


def _model_table(model: Model, folder: Path) -> Table:
    if model.llm:  # the file was for a peer, and the suite has none
        model = replace(model, llm=replace(model.llm, gguf=None))
    table: Table = msgspec.to_builtins(with_moved_files(model, partial(_near, folder=folder)))
    for name in table.pop("varied", ()):  # a list keeps the size in the case's key
        table["dims"][name] = [table["dims"][name]]
    return table


def _variant_table(variant: Variant) -> Table:
    table = {"flags": tomlkit.item(list(variant.flags)).multiline(bool(variant.flags))}
    if variant.run_flags:
        table["run_flags"] = tomlkit.item(list(variant.run_flags))
    return {"custom_variants": {variant.name: table}}


def suite_text(entries: Sequence[tuple[Entry, str]], heading: Sequence[str], folder: Path) -> str:
    """Each entry has one variant, of the same name, and comes with a comment."""
    variants = {entry.variants[0] for entry, _ in entries}
    first = entries[0][0].variants[0]
    top: Table = {"format": SUITE_FORMAT, "variants": [first.name]}
    if len(variants) == 1:
        top |= _variant_table(first)
    blocks = [_commented(heading, top)]
    for entry, comment in entries:
        table = _model_table(entry.model, folder) | msgspec.to_builtins(entry.matrix)
        table.pop("variants", None)
        table.pop("runtimes", None)  # it is IREE
        if len(variants) > 1:
            table |= _variant_table(entry.variants[0])
        blocks.append(_commented([comment], {"models": [table]}))
    return "\n".join(blocks)


def _commented(comments: Sequence[str], table: Table) -> str:
    lines = (line for comment in comments for line in printable(comment).splitlines())
    return "".join(f"# {line}\n" for line in lines) + tomlkit.dumps(table)


@dataclass(frozen=True)
class Winner:
    site: Site
    answers: Sequence[Tuned]

    @property
    def kept(self) -> list[Tuned]:
        return [answer for answer in self.answers if answer.status != "failed"]

    @property
    def has_failed(self) -> bool:
        return not self.kept

    def _device_names(self, chosen: Sequence[Device]) -> tuple[str, ...]:
        """A pool stands for its twins, unless they turned out to be of several kinds."""
        own = {bench.device.name: bench.device for bench in self.site.benches}
        split = {device.pool for device in chosen if device.name not in own}
        names = []
        for device in own.values():
            is_whole = device.pool not in split
            names.append(device.pool if device.pool and is_whole else device.name)
        return tuple(dict.fromkeys(names))

    def entry(self, chosen: Sequence[Device]) -> Entry:
        entry = self.site.entry_for(self.kept[0].choices)
        if self.site.route == EXPORT_ROUTES[0]:  # which needs no saying
            entry = replace(entry, model=replace(entry.model, export=self.site.entry.model.export))
        benches = self.site.benches
        gpus = sorted({bench.default.gpu for bench in benches if bench.default.gpu is not None})
        if len(gpus) == len(benches[0].profile.gpus):
            gpus = []
        matrix = replace(entry.matrix, devices=self._device_names(chosen), gpus=tuple(gpus))
        return replace(entry, matrix=matrix)

    @property
    def comment(self) -> str:
        return "\n".join(f"On {answer.device}: {_in_a_word(answer)}" for answer in self.kept)


def _in_a_word(answer: Tuned) -> str:
    if answer.status == "unconfirmed":
        return "the best so far of a search that was cut short. It has not been confirmed."
    if answer.status == "default" or not answer.ratio:
        return "nothing was shown to be faster than the default."
    ratio = answer.ratio
    return f"{ratio.estimate:.3f} [{ratio.low:.3f}, {ratio.high:.3f}] of the default's time."


def _with_one_route_each(entries: Sequence[Entry]) -> list[Entry]:
    """A name stands for one model, so a route is kept only if all its entries went by it."""
    routes: dict[str, set[str | None]] = {}
    for entry in entries:
        routes.setdefault(entry.model.name, set()).add(entry.model.export)
    unified = []
    for entry in entries:
        if len(routes[entry.model.name]) > 1:
            entry = replace(entry, model=replace(entry.model, export=None))
        unified.append(entry)
    return unified


def tuned_suite(winners: Sequence[Winner], chosen: Sequence[Device], folder: Path) -> str:
    """`chosen` are all devices of the run, and `folder` is where the file goes."""
    kept = [winner for winner in winners if not winner.has_failed]
    entries = _with_one_route_each([winner.entry(chosen) for winner in kept])
    heading = ["Written by `ireebench tune`. Each model runs where it was tuned: see `devices`."]
    for winner in winners:
        if winner.has_failed:
            heading.append(
                f"Left out, as it failed: {winner.site.default.key} on {winner.site.devices}"
            )
    comments = [winner.comment for winner in kept]
    return suite_text(list(zip(entries, comments, strict=True)), heading, folder)
