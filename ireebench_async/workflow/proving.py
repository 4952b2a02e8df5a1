"""Running a tiny module on each CPU cluster and GPU, as a sweep would run a real one."""

from msgspec.structs import replace

from ireebench_async.core.case import Case
from ireebench_async.core.errors import CaseError, Unsupported
from ireebench_async.core.hardware import Gpu
from ireebench_async.core.text import cpu_list, latency
from ireebench_async.device.launch import launch
from ireebench_async.device.session import Session
from ireebench_async.runtime.base import Order
from ireebench_async.runtime.iree import RUNTIME
from ireebench_async.runtime.iree.prepare import PROOF
from ireebench_async.runtime.table import HARNESSES
from ireebench_async.sweep.job import prepare_job
from ireebench_async.sweep.verify import verify
from ireebench_async.workflow.visit import Visit

_MOST_THREADS = 4


async def _run(visit: Visit, session: Session, case: Case) -> str:
    """Returns how it went, in words."""
    case = RUNTIME.fit(case, visit.profile, None)
    job = await prepare_job(Order(visit.workshop, case, visit.device, visit.profile, verify=True))
    recipe = job.recipe
    harness = HARNESSES[recipe.harness]
    argv = harness.command(recipe, replace(session.settings, repetitions=1, min_time=0.001))
    async with session.store.holding(job.bundles):
        await verify(session, visit.workshop, job)
        # A right answer is remembered, so this launch is what shows that it runs today.
        observed = await launch(session, case.key, argv, recipe.cpus, recipe.env)
    timing = harness.read(observed.done)
    answer = "gave the right answer" if job.verified else "its answer was not checked"
    return f"a tiny module ran in {latency(timing.latency_ns)}, and {answer}"


async def _prove(visit: Visit, session: Session, check: str, title: str, case: Case) -> None:
    try:
        visit.say(check, "ok", f"{title}: {await _run(visit, session, case)}")
    except Unsupported as reason:
        visit.say(check, "warning", f"{title}: {reason}")
    except CaseError as error:
        visit.say(check, "problem", f"{title}: a tiny module failed: {error}")


async def prove_clusters(visit: Visit, session: Session) -> None:
    profile = visit.profile
    clusters = [cluster.cpus for cluster in profile.cpu.clusters]
    if not clusters or not profile.can_pin:
        clusters = [()]
    for cpus in clusters:
        threads = min(max(len(cpus), 1), _MOST_THREADS)
        case = Case(key="proof", model=PROOF, cpus=cpus, threads=threads)
        await _prove(visit, session, "cpu", f"CPU {cpu_list(cpus or profile.cpu.online)}", case)


async def prove_gpus(visit: Visit, session: Session) -> None:
    for position, gpu in enumerate(visit.profile.gpus):
        if obstacle := _obstacle(visit, gpu):
            visit.say("gpu", "ok" if gpu.software else "warning", f"{gpu.name}: {obstacle}")
            continue
        case = Case(key="proof", model=PROOF, driver=gpu.backend or "", gpu=position)
        await _prove(visit, session, "gpu", f"{gpu.name} ({gpu.backend})", case)


def _obstacle(visit: Visit, gpu: Gpu) -> str | None:
    return gpu.reason or RUNTIME.gpu_obstacle(visit.device, visit.profile)
