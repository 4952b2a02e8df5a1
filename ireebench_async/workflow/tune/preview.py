"""What `tune` would search, as far as that is known without a compile."""

import anyio.to_thread
from msgspec import Struct

from ireebench_async.artifacts.toolchain import compiler_flags
from ireebench_async.core.events import Emit
from ireebench_async.core.tuning import spelled
from ireebench_async.record.request import Request
from ireebench_async.tuning.menu import Circumstances, menu_for
from ireebench_async.workflow.tune.whole import look_at_devices


class PlannedSearch(Struct, frozen=True):
    devices: str
    case: str = ""
    recipes: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()
    skip: str | None = None
    error: str | None = None


async def preview(request: Request, emit: Emit) -> list[PlannedSearch]:
    assert request.tune
    sites, inspections = await look_at_devices(request, emit)
    flags = await anyio.to_thread.run_sync(compiler_flags, request.suite.iree_build)
    known = Circumstances(flags, allows_lower_precision=request.tune.allow_precision)
    searches = [
        PlannedSearch(each.device.name, error=each.state)
        for each in inspections
        if not each.profile
    ]
    for site in sites:
        default = site.default
        if default.skip:
            searches.append(PlannedSearch(site.devices, default.key, skip=default.skip))
            continue
        menu, _ = menu_for(request.tune.space, site, known)
        recipes = tuple(map(spelled, menu.recipes))
        searches.append(
            PlannedSearch(site.devices, default.key, recipes, tuple(map(str, menu.moves)))
        )
    return searches
