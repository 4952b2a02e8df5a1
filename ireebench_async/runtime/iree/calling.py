"""How a compiled module is called and checked. Each kind of model has a `Caller` that says."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from ireebench_async.artifacts.compiler import Module
from ireebench_async.artifacts.fitting import early_feed
from ireebench_async.artifacts.inputs.feed import Feed
from ireebench_async.artifacts.signature import ModuleInfo
from ireebench_async.artifacts.targets import lowers_precision
from ireebench_async.artifacts.tools import Tool
from ireebench_async.artifacts.workload import Workload, prepare_workload
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Case
from ireebench_async.core.generation import Generated, Prefill
from ireebench_async.runtime.base import Order
from ireebench_async.runtime.check import Check, check_for

HARNESS_NAME = "iree"
_DEMOTED_TOLERANCE = 5e-2  # the whole model runs in half precision, not just its last step


@dataclass(frozen=True)
class Compiled:
    module: Module
    info: ModuleInfo
    flags: tuple[str, ...]
    feed: Feed | None  # from `Caller.feed`
    parts: Sequence[Module]


@dataclass(frozen=True)
class Calling:
    workload: Workload
    # It is given iree-run-module, and the recipe's arguments. Text says why there is no check.
    check: Callable[[Order, Tool, Sequence[str]], Awaitable[Check | str]] | None
    harness: str = HARNESS_NAME
    prefill: Prefill | None = None  # with the workload's kind of arguments
    facts: Generated | None = None
    cache_bytes: int = 0


async def _no_feed(workshop: Workshop, case: Case) -> None:
    return None


@dataclass(frozen=True)
class Caller:
    calling: Callable[[Workshop, Case, Compiled], Awaitable[Calling]]
    # What the model is fed, where that is known before the compile. A refusal then needs none.
    feed: Callable[[Workshop, Case], Awaitable[Feed | None]] = _no_feed


async def _feed(workshop: Workshop, case: Case) -> Feed | None:
    if case.as_given:
        return None
    return await early_feed(workshop, case.model, case.iree_build)


async def _calling(workshop: Workshop, case: Case, compiled: Compiled) -> Calling:
    is_demoted = any("demote-f32" in flag for flag in compiled.flags)
    workload = await prepare_workload(
        workshop,
        case.model,
        compiled.info,
        compiled.feed,
        demoted=is_demoted,
        as_given=case.as_given,
    )
    outputs = workload.signature.outputs if workload.signature else ()
    tolerance = _DEMOTED_TOLERANCE if lowers_precision(compiled.flags) else None

    async def check(order: Order, tool: Tool, _: Sequence[str]) -> Check | str:
        return await check_for(
            order.workshop, order.case, tool, outputs, default_tolerance=tolerance
        )

    return Calling(workload, check)


ORDINARY = Caller(_calling, _feed)
