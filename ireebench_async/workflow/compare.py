"""Planners for experiments: two suites in pairs, and stored results run again."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import CPU_LANE, Case, Group, Model, Recipe, Variant
from ireebench_async.core.cause import Cause
from ireebench_async.core.device import Device
from ireebench_async.core.hardware import Profile
from ireebench_async.core.key import CaseKey, Side, gpu_place, without_side
from ireebench_async.core.result import Comparison, Result
from ireebench_async.record.request import Request
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.suite.plan import needs_gpus, plan
from ireebench_async.suite.suite import Suite, most_cases
from ireebench_async.sweep.context import Planner
from ireebench_async.workflow.run import (
    Outcome,
    execute,
    finish,
    narrowed,
    open_workshop,
    ready_modules,
)


def for_pairs(request: Request, command: str) -> Request:
    """Every verdict of the run shares one false alarm rate."""
    comparisons = most_cases(request.suite) * len({device.slot for device in request.devices})
    return replace(
        request, command=command, settings=replace(request.settings, comparisons=comparisons)
    )


async def pair_planner(shop: Workshop, request: Request, a: Suite, b: Suite) -> Planner:
    ready = await ready_modules(shop, a) | await ready_modules(shop, b)
    single = (
        len({entry.model.name for entry in a.entries})
        == len({entry.model.name for entry in b.entries})
        == 1
    )

    def place(case: Case, suite: Suite) -> tuple[object, ...]:
        """What A and B must have in common to be a pair."""
        one_variant = all(
            len(suite.chosen_variants(entry.matrix)) == 1 for entry in suite.entries[:1]
        )
        return (
            "" if single else case.model.name,
            "" if one_variant else case.variant.name,
            case.runtime,
            case.driver,
            case.lane,
            case.cores,
            case.threads,
        )

    def plan_for(device: Device, profile: Profile | None) -> list[Group]:
        first, second = (
            {place(c, s): c for group in plan(s, ready, device, profile) for c in group.cases}
            for s in (a, b)
        )
        groups = []
        for key in first | second:
            sides = [
                replace(side[key], key=side[key].key + tag)
                for side, tag in ((first, Side.A), (second, Side.B))
                if key in side
            ]
            alone = replace(sides[0], skip=sides[0].skip or "the other side has no such case")
            groups.append(Group(tuple(sides), paired=True) if len(sides) == 2 else Group((alone,)))
        return narrowed(groups, device, request, None)

    gpus = [needs_gpus(suite, ready) for suite in (a, b)]
    return Planner(plan_for, gpus[0][0] or gpus[1][0], gpus[0][1] or gpus[1][1])


async def compare_suites(outcome: Outcome, a: Suite, b: Suite) -> None:
    request = outcome.folder.request
    await execute(
        outcome,
        await pair_planner(open_workshop(request.settings, outcome.folder.emit), request, a, b),
    )


def all_comparisons(outcome: Outcome) -> list[Comparison]:
    """The verdicts, and an inconclusive one for each pair that could not be measured."""
    found = list(outcome.comparisons)
    judged = {(each.device, key) for each in found for key in (each.case, each.baseline)}
    broken: dict[str, Result] = {}
    for result in outcome.results:
        if (
            result.status != "ok"
            and result.cause != Cause.STOPPED
            and (result.device, result.case) not in judged
        ):
            broken.setdefault(f"{result.device}/{without_side(result.case)}", result)
    only = {
        r.device
        for r in broken.values()
        if sum(each.device == r.device for each in outcome.results) <= 2
    }
    seen: set[str] = set()
    for result in broken.values():
        if result.device not in only & seen:  # two models that both failed are still one pair
            found.append(
                Comparison(
                    device=result.device,
                    verdict="inconclusive",
                    ratio=None,
                    case=result.case,
                    baseline="",
                    error=result.error,
                )
            )
        seen.add(result.device)
    return found


def stored_case(result: Result, recipe: Recipe, suffix: str = "") -> Case:
    """A case that launches exactly what `recipe` says, in the place where `result` ran."""
    key = CaseKey.parse(result.case)
    gpu = key.gpu if key and result.gpu else None
    return Case(
        key=result.case + suffix,
        model=Model(name=result.model, source=""),
        runtime=result.runtime,  # type: ignore[arg-type]
        variant=Variant(result.variant),
        driver=result.driver,
        cores=result.cores,
        threads=result.threads,
        cpus=recipe.cpus,
        lane=CPU_LANE if gpu is None else gpu_place(gpu),
        gpu=gpu,
        recipe=recipe,
    )


def fixed_planner(groups: Mapping[str, list[Group]]) -> Planner:
    uses_gpus = any(
        case.gpu is not None for each in groups.values() for group in each for case in group.cases
    )
    return Planner(lambda device, _: groups.get(device.name, []), uses_gpus, uses_gpus)


def unpooled(devices: Iterable[Device], names: Iterable[str]) -> tuple[Device, ...]:
    """A result is repeated on the very device that produced it, and not on its twin."""
    wanted = set(names)
    return tuple(replace(device, pool=None) for device in devices if device.name in wanted)


async def side_sweep(parent: RunFolder, name: str, request: Request, planner: Planner) -> Outcome:
    """A sweep in a folder inside another run's, shown by that run's views."""
    with RunFolder.create(parent.path / name, replace(request, id="")) as folder:
        folder.views = parent.views
        outcome = Outcome(folder)
        await execute(outcome, planner)
        finish(outcome, outcome.status)
    return outcome
