"""What a sweep is to measure, as data that can be stored or sent to a worker."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.artifacts.compiler import inspect_module
from ireebench_async.artifacts.formats.table import format_of, open_source
from ireebench_async.artifacts.signature import ModuleInfo
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import CPU_LANE, Case, GpuNeed, Group, Model, Recipe, Variant
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError
from ireebench_async.core.hardware import Profile
from ireebench_async.core.key import CaseKey, Side, gpu_place
from ireebench_async.core.result import Identity, Result
from ireebench_async.suite.plan import gpu_need, plan
from ireebench_async.suite.suite import Suite
from ireebench_async.support.tasks import gather

Shard = tuple[int, int]  # I of N, counted from 1
_MODULES_READ_AT_ONCE = 16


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


class SuitePlan(Struct, frozen=True, tag="suite"):
    suite: Suite
    shard: Shard | None = None
    only: tuple[Identity, ...] | None = None

    async def planner(self, workshop: Workshop) -> Planner:
        ready = await _ready_modules(workshop, self.suite)
        only = frozenset(self.only or ())

        def plan_for(device: Device, profile: Profile | None) -> list[Group]:
            groups = _share_of(plan(self.suite, ready, device, profile), self.shard)
            if self.only is None:
                return groups
            narrowed = (
                tuple(case for case in group.cases if (device.slot, case.key) in only)
                for group in groups
            )
            return [Group(cases) for cases in narrowed if cases]

        return Planner(plan_for, gpu_need(self.suite, ready))


class PairPlan(Struct, frozen=True, tag="pairs"):
    """Each case of suite A against its like in suite B."""

    a: Suite
    b: Suite
    shard: Shard | None = None

    async def planner(self, workshop: Workshop) -> Planner:
        ready = await _ready_modules(workshop, self.a) | await _ready_modules(workshop, self.b)

        def plan_for(device: Device, profile: Profile | None) -> list[Group]:
            a = self._by_likeness(Side.A, self.a, plan(self.a, ready, device, profile))
            b = self._by_likeness(Side.B, self.b, plan(self.b, ready, device, profile))
            pairs = [_pair(a.get(likeness), b.get(likeness)) for likeness in a | b]
            return _share_of(pairs, self.shard)

        return Planner(plan_for, max(gpu_need(self.a, ready), gpu_need(self.b, ready)))

    def _by_likeness(self, side: Side, suite: Suite, groups: list[Group]) -> dict[object, Case]:
        """By what A and B must have in common. What a side has only one of may differ."""
        one_model_each = all(
            len({entry.model.name for entry in either.entries}) == 1 for either in (self.a, self.b)
        )
        one_variant = len(suite.chosen_variants(suite.entries[0].matrix)) == 1
        cases: dict[object, Case] = {}
        for case in (case for group in groups for case in group.cases):
            model = "" if one_model_each else case.model.name
            variant = "" if one_variant else case.variant.name
            place = (case.runtime, case.driver, case.lane, case.cores, case.threads)
            cases[model, variant, place] = replace(case, key=side.tag(case.key))
        return cases


def _pair(a: Case | None, b: Case | None) -> Group:
    if a and b:
        return Group((a, b), paired=True)
    alone = a or b
    assert alone
    return Group((replace(alone, skip=alone.skip or "the other side has no such case"),))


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
    gpu = key.gpu if key and result.gpu else None
    return Case(
        key=side.tag(result.case) if side else result.case,
        model=Model(name=result.model, source=""),
        runtime=result.runtime,
        variant=Variant(result.variant),
        driver=result.driver,
        cores=result.cores,
        threads=result.threads,
        cpus=recipe.cpus,
        lane=CPU_LANE if gpu is None else gpu_place(gpu),
        gpu=gpu,
        recipe=recipe,
    )
