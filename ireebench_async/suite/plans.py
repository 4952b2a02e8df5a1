"""What a sweep is to measure, as data that can be stored or sent to a worker."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.artifacts.formats.table import format_of, open_source
from ireebench_async.artifacts.modules import inspect_module
from ireebench_async.artifacts.signature import ModuleInfo
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import (
    CPU_LANE,
    Case,
    GpuNeed,
    Group,
    Model,
    Recipe,
    Variant,
    digest_of,
)
from ireebench_async.core.cause import Cause
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError
from ireebench_async.core.hardware import Profile
from ireebench_async.core.key import CaseKey, Side, gpu_place
from ireebench_async.core.result import Identity, Result
from ireebench_async.device.selection import fits
from ireebench_async.suite.plan import gpu_need, plan
from ireebench_async.suite.reach import is_for
from ireebench_async.suite.suite import Suite
from ireebench_async.support.tasks import gather

Shard = tuple[int, int]  # I of N, counted from 1
_MODULES_READ_AT_ONCE = 16
_NO_PARTNER = "the other side has no such case"


@dataclass(frozen=True)
class Planner:
    """A plan that has read what it needs, so that the rest is pure."""

    # Without a profile, as for a device that never answered, it names the cases that are owed.
    plan: Callable[[Device, Profile | None], list[Group]]
    gpus: GpuNeed = GpuNeed.NONE


class Plan(Protocol):
    async def planner(self, workshop: Workshop) -> Planner: ...


async def _ready_modules(workshop: Workshop, suite: Suite) -> dict[str, ModuleInfo]:
    """What each ready module was compiled for, by its source."""
    modules = {}

    async def read(model: Model) -> None:
        try:
            source = await open_source(workshop, model)
            modules[model.source] = await inspect_module(workshop, source.digest, suite.iree_build)
        except CaseError:
            pass  # it fails later, as a case

    by_source = {entry.model.source: entry.model for entry in suite.entries}
    ready = [model for model in by_source.values() if format_of(model).is_compiled]
    for start in range(0, len(ready), _MODULES_READ_AT_ONCE):
        await gather(read, ready[start : start + _MODULES_READ_AT_ONCE])
    return modules


def _share_of(groups: list[Group], shard: Shard | None) -> list[Group]:
    if not shard:
        return groups
    number, count = shard
    return groups[number - 1 :: count]


def _unplannable(key: str, suite: Suite) -> Group:
    """For a case that was asked for by its key, and that the device does not have."""
    parts = CaseKey.parse(key)
    name = parts.model if parts else key
    models = (entry.model for entry in suite.entries if entry.model.name == name)
    model = next(models, Model(name=name, source=""))
    why = "the device has no such case any more. Have its cores or GPUs changed?"
    return Group((Case(key=key, model=model, error=why, cause=Cause.DEVICE),))


class SuitePlan(Struct, frozen=True, tag="suite"):
    suite: Suite
    shard: Shard | None = None
    only: tuple[Identity, ...] | None = None
    whole_slots: tuple[str, ...] = ()  # that `only` does not narrow

    async def planner(self, workshop: Workshop) -> Planner:
        ready = await _ready_modules(workshop, self.suite)
        keys_of: defaultdict[str, set[str]] = defaultdict(set)
        for slot, key in self.only or ():
            keys_of[slot].add(key)

        reaches = {(it.matrix.devices, it.matrix.tags): it.matrix for it in self.suite.entries}
        plans: dict[str, list[Group]] = {}  # by all that `plan` goes by

        def plan_for(device: Device, profile: Profile | None) -> list[Group]:
            chosen_for = [is_for(matrix, device) for matrix in reaches.values()]
            chosen_for += [fits(device, pattern) for pattern in self.suite.tools]
            kind = digest_of(device.impersonal, profile and profile.impersonal, chosen_for)
            if kind not in plans:
                plans[kind] = plan(self.suite, ready, device, profile)
            groups = plans[kind]
            if self.only is None or device.slot in self.whole_slots:
                return _share_of(groups, self.shard)
            return self._narrowed(groups, keys_of[device.slot])

        return Planner(plan_for, gpu_need(self.suite, ready))

    def _narrowed(self, groups: list[Group], keys: set[str]) -> list[Group]:
        wanted = [tuple(case for case in group.cases if case.key in keys) for group in groups]
        unmatched = keys - {case.key for cases in wanted for case in cases}
        owed = [_unplannable(key, self.suite) for key in sorted(unmatched)]
        return [Group(cases) for cases in wanted if cases] + owed


class PairPlan(Struct, frozen=True, tag="pairs"):
    """Each case of suite A against its like in suite B."""

    a: Suite
    b: Suite
    shard: Shard | None = None
    titles: tuple[str, str] = ("A", "B")  # what each side is, for people

    async def planner(self, workshop: Workshop) -> Planner:
        ready = await _ready_modules(workshop, self.a) | await _ready_modules(workshop, self.b)

        def plan_for(device: Device, profile: Profile | None) -> list[Group]:
            a = self._by_place(Side.A, plan(self.a, ready, device, profile))
            b = self._by_place(Side.B, plan(self.b, ready, device, profile))
            pairs = [pair for place in a | b for pair in _pairs(a.get(place, []), b.get(place, []))]
            if self.a != self.b:  # otherwise the noise is what was asked for
                pairs = [replace(pair, spares_same_bytes=True) for pair in pairs]
            return _share_of(pairs, self.shard)

        return Planner(plan_for, max(gpu_need(self.a, ready), gpu_need(self.b, ready)))

    def _by_place(self, side: Side, groups: list[Group]) -> dict[object, list[Case]]:
        """By what A and B must have in common. If each has one model, their names may differ."""
        one_model_each = all(
            len({entry.model.name for entry in either.entries}) == 1 for either in (self.a, self.b)
        )
        a_runtimes, b_runtimes = (
            {name for entry in either.entries for name in entry.matrix.runtimes}
            for either in (self.a, self.b)
        )
        cases: dict[object, list[Case]] = {}
        for case in (case for group in groups for case in group.cases):
            model = "" if one_model_each else case.model.name
            place: tuple[object, ...] = (
                model,
                case.model.shape,
                case.lane,
                case.cores,
                case.threads,
                case.model.test.goal if case.model.test else "time",
            )
            if a_runtimes & b_runtimes:  # otherwise it is the runtimes that are compared
                place += (case.runtime, case.driver)
            cases.setdefault(place, []).append(replace(case.plain, key=side.tag(case.key)))
        return cases


def _pairs(a: list[Case], b: list[Case]) -> list[Group]:
    """Variants of one name go together, unless each side has only one. No case is left out."""
    if len(a) == len(b) == 1:
        return [Group((*a, *b), paired=True)]
    groups = []
    unpaired = list(b)
    for case in a:
        partner = next((each for each in unpaired if each.variant.name == case.variant.name), None)
        if partner:
            unpaired.remove(partner)
            groups.append(Group((case, partner), paired=True))
        else:
            groups.append(_alone(case))
    return groups + [_alone(case) for case in unpaired]


def _alone(case: Case) -> Group:
    return Group((replace(case, skip=case.skip or _NO_PARTNER),))


class StoredPlan(Struct, frozen=True, tag="stored"):
    """Cases that are placed already, and mostly bring their recipes."""

    groups: dict[str, list[Group]]  # by device

    @property
    def cases(self) -> list[Case]:
        return [case for groups in self.groups.values() for group in groups for case in group.cases]

    def devices_among(self, devices: Iterable[Device]) -> tuple[Device, ...]:
        """Out of their pools: a result is repeated on the very device that produced it."""
        return tuple(replace(device, pool=None) for device in devices if device.name in self.groups)

    async def planner(self, workshop: Workshop) -> Planner:
        on_gpus = any(case.gpu is not None for case in self.cases)
        gpus = GpuNeed.NAMED if on_gpus else GpuNeed.NONE
        return Planner(lambda device, _: self.groups.get(device.name, []), gpus)


def stored_case(result: Result, recipe: Recipe, side: Side | None = None) -> Case:
    """A case that launches exactly what `recipe` says, in the place where `result` ran."""
    key = CaseKey.parse(result.case)
    varied = {name: int(size) for name, size in re.findall(r"(.+?)=(\d+)(?:,|$)", result.shape)}
    gpu = key.gpu if key and result.gpu else None
    return Case(
        key=side.tag(result.case) if side else result.case,
        model=Model(name=result.model, source="", dims=varied, varied=tuple(varied)),
        runtime=result.runtime,
        variant=Variant(result.variant),
        driver=result.driver,
        cores=result.cores,
        threads=result.threads,
        cpus=recipe.cpus,
        lane=CPU_LANE if gpu is None else gpu_place(gpu),
        gpu=gpu,
        recipe=recipe,
        provenance=result.provenance if recipe == result.recipe else None,
    )
