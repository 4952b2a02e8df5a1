"""Peaks from a probe of the user's own, which prints them as JSON."""

from pathlib import Path
from typing import Any

import msgspec

from ireebench_async.artifacts.tools import user_tool
from ireebench_async.core.case import GpuNeed
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.events import Emit
from ireebench_async.core.settings import Settings
from ireebench_async.core.text import excerpt
from ireebench_async.device.launch import timed_launch
from ireebench_async.hardware.gpu_listings import json_in
from ireebench_async.record.ceiling import PEAKS, Peak, hardware_key
from ireebench_async.support.process import Completed
from ireebench_async.workflow.peak import Peaks
from ireebench_async.workflow.requests import Fleet
from ireebench_async.workflow.visit import Visit, visit_each


def _peak_from(entry: Any, blank: Peak) -> Peak:
    """The probe's `device` is our `gpu`."""
    if not all(0 < entry[rate] < 1e9 for rate in ("p50_gbps", "p90_gbps")):
        raise ValueError("not a rate")
    ours = {"device": blank.device, "backend": blank.backend, "source": blank.source}
    return msgspec.convert(entry | ours | {"gpu": entry["device"]}, Peak)


def read_probe(done: Completed, blank: Peak) -> list[Peak]:
    """One for each GPU, and so none if there is none. Raises `CaseError` for anything else."""
    document = json_in(done.text)
    if isinstance(document, dict) and "error" in document:
        raise CaseError(Cause.TOOL_FAILED, f"the probe reported: {document['error']}")
    if done.status:
        raise CaseError(Cause.TOOL_FAILED, f"the probe {done.problem}")
    try:
        return [_peak_from(entry, blank) for entry in msgspec.convert(document, list)]
    except (TypeError, KeyError, ValueError):
        printed = excerpt(done.stdout, 200) or "nothing"
        raise CaseError(
            Cause.TOOL_FAILED, f"the probe did not print a JSON list of measurements: {printed}"
        ) from None


async def _probe_one(visit: Visit, program: Path, settings: Settings) -> list[Peak]:
    gpus = [gpu for gpu in visit.profile.gpus if gpu.backend]
    backend = next((gpu.backend for gpu in gpus if gpu.backend), "probe")
    blank = Peak(device=visit.device.name, backend=backend, source=program.name)
    try:
        tool = await user_tool(visit.workshop, program, visit.profile, alone=True)
        async with (
            visit.holding("peak", settings) as session,
            session.store.holding(tool.bundles.values()),
        ):
            peaks = read_probe((await timed_launch(session, "", tool.argv, (), {})).done, blank)
    except CaseError as error:
        return [msgspec.structs.replace(blank, error=str(error))]
    if not peaks:
        visit.report.note("warning", "the probe found no GPU")
    if len(gpus) == len(peaks):  # otherwise nothing says which is whose
        for gpu, peak in zip(gpus, peaks, strict=True):
            key = hardware_key(visit.profile, gpu, gpu.backend or "")
            visit.workshop.cache.remember(PEAKS, key, peak)
    return peaks


async def probe_peaks(fleet: Fleet, program: Path, timeout: float, emit: Emit) -> Peaks:
    peaks: list[Peak] = []

    async def probe(visit: Visit) -> None:
        peaks.extend(await _probe_one(visit, program, Settings(timeout=timeout)))

    failures = await visit_each(fleet, emit, probe, GpuNeed.OPTIONAL)
    return Peaks.of(peaks, {finding.device: finding.detail for finding in failures})
