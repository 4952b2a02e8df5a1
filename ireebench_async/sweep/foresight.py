"""The skips and failures that can be known before anything is downloaded, compiled or pushed."""

from contextlib import suppress

from msgspec.structs import replace

from ireebench_async.artifacts.fitting import early_feed
from ireebench_async.artifacts.workshop import NotForeseeable, Workshop
from ireebench_async.core.case import Case, Group
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError
from ireebench_async.core.hardware import Profile
from ireebench_async.runtime.base import Order
from ireebench_async.sweep.job import prepare_job


async def _foreseen(order: Order) -> Case:
    case = order.case
    if case.skip or case.error or case.recipe:
        return case
    try:
        # Each goes as far as it can. The first gets there even if the tools are a download away.
        with suppress(NotForeseeable):
            await early_feed(order.workshop, case.model, case.iree_build)
        with suppress(NotForeseeable):
            await prepare_job(order)
    except CaseError as error:
        if error.cause.is_skip:
            return replace(case, skip=str(error))
        return replace(case, error=str(error), cause=error.cause)
    return case


async def foresee(
    workshop: Workshop, groups: list[Group], device: Device, profile: Profile | None
) -> list[Group]:
    """The same groups, with `skip` or `error` set where that is what a sweep would come to."""
    if not profile:
        return groups
    workshop.is_dry = True
    sound: set[str] = set()  # a complaint may name its model, so none is shared

    async def foresee_case(case: Case) -> Case:
        if case.likeness in sound:
            return case
        foreseen = await _foreseen(Order(workshop, case, device, profile))
        if foreseen is case:
            sound.add(case.likeness)
        return foreseen

    foreseen = []
    for group in groups:
        cases = [await foresee_case(case) for case in group.cases]
        foreseen.append(replace(group, cases=tuple(cases)))
    return foreseen
