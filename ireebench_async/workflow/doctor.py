"""Checking whether a device is fit to measure on, and saying how to mend what is not."""

from pathlib import Path

import msgspec

from ireebench_async.artifacts.toolchain import BENCHMARK_TOOL, RUN_TOOL
from ireebench_async.core.errors import CaseError, DeviceError, DeviceLost
from ireebench_async.core.text import size
from ireebench_async.device.dump import take_dump
from ireebench_async.device.health import Health
from ireebench_async.device.launch import launch
from ireebench_async.device.session import Session
from ireebench_async.hardware.clock_plan import cpu_pins, gpu_pins
from ireebench_async.runtime.iree.prepare import proof_for, tool_for
from ireebench_async.support.files import write_atomically
from ireebench_async.sweep.verify import prove_tools
from ireebench_async.workflow.clean import review_pins
from ireebench_async.workflow.proving import prove_clusters, prove_gpus
from ireebench_async.workflow.readable import examine_sensors
from ireebench_async.workflow.visit import Visit

_LOW_SPACE_BYTES = 200 << 20


async def examine(visit: Visit, dump: Path | None = None) -> None:
    profile = visit.profile
    visit.say("reachable", "ok", f"{profile.model}, {profile.cpu.arch}, {profile.os_build}")
    async with visit.holding("doctor") as session:
        if await _examine_tools(visit, session):
            await prove_clusters(visit, session)
            await prove_gpus(visit, session)
        await _examine_space(visit, session)
        await _examine_root(visit, session)
        _examine_clocks(visit, await review_pins(visit, session.changes))
        await examine_sensors(visit, session)
        if dump:
            await _save_dump(visit, session, dump)
        _review_quarantine(visit, Health(session.store.identity))


async def _save_dump(visit: Visit, session: Session, path: Path) -> None:
    text = msgspec.json.format(msgspec.json.encode(await take_dump(session)), indent=1)
    try:
        write_atomically(path, text + b"\n")
    except OSError as error:
        visit.say("dump", "problem", f"cannot write {path}: {error.strerror}")
    else:
        visit.say("dump", "ok", f"saved in {path}, without serials, host names or addresses")


async def _examine_tools(visit: Visit, session: Session) -> bool:
    """Whether they start."""
    try:
        tool = await tool_for(visit.workshop, visit.device, visit.profile, BENCHMARK_TOOL)
        proof = proof_for(tool, visit.profile)
        if proof:
            await prove_tools(session, visit.workshop, proof)
        async with session.store.holding(tool.bundles.values()):
            done = (await launch(session, "", [*tool.argv, "--list_drivers"], (), {})).done
    except DeviceLost:
        raise
    except (CaseError, DeviceError) as error:
        visit.say("tools", "problem", str(error))
        return False
    if done.status:
        advice = "Check that `tools` is built for this device"
        visit.say("tools", "problem", f"{BENCHMARK_TOOL} {done.problem}. {advice}")
        return False
    listed = [line for line in done.text.splitlines() if ": " in line and not line.startswith("#")]
    drivers = ", ".join(line.partition(":")[0].strip() for line in listed)
    visit.say("tools", "ok", f"{tool.flavour} tools with the drivers {drivers}")
    try:
        await tool_for(visit.workshop, visit.device, visit.profile, RUN_TOOL)
    except CaseError:
        visit.say("tools", "warning", f"outputs cannot be checked. Add {RUN_TOOL} to `tools`")
    return True


async def _examine_space(visit: Visit, session: Session) -> None:
    free = await session.store.free_bytes()
    if free is None:
        visit.say("space", "ok", f"unknown free in {session.store.folder}")
    elif free < _LOW_SPACE_BYTES:
        advice = "Run `ireebench clean`, or set `workdir`"
        visit.say("space", "problem", f"only {size(free)} free. {advice}")
    else:
        visit.say("space", "ok", f"{size(free)} free in {session.store.folder}")


async def _examine_root(visit: Visit, session: Session) -> None:
    if root := await session.changes.root():
        visit.say("root", "ok", root.name)
    elif session.platform.allows_adb_root(visit.profile):
        visit.say("root", "ok", "through `adb root`, when clocks are pinned")
    else:
        advice = session.platform.root_advice
        visit.say("root", "warning", f"none, so clocks cannot be pinned. To pin them, {advice}")


def _examine_clocks(visit: Visit, files: dict[str, str]) -> None:
    if cpus := cpu_pins(files, "top"):
        governors = sorted({files[f"{pin.folder}/scaling_governor"] for pin in cpus})
        domains = f"{len(cpus)} CPU and {len(gpu_pins(files, 'top'))} GPU domains in sysfs"
        visit.say("clocks", "ok", f"{domains}; governor {', '.join(governors)}")
    else:
        detail = "no cpufreq controls, as in most virtual machines. Compare builds with `ab`"
        visit.say("clocks", "warning", detail)
    if not visit.profile.cpu.clusters:
        visit.say("cores", "warning", "its clusters are unknown. Choose CPUs with --cores LIST")


def _review_quarantine(visit: Visit, health: Health) -> None:
    passed = all(finding.status != "problem" for finding in visit.findings)
    if health.quarantine and passed:
        visit.say("quarantine", "ok", "lifted")
    elif health.quarantine:
        visit.say(
            "quarantine", "problem", "it stays quarantined until the problems above are fixed"
        )
    if passed:
        health.clear()
