"""An ordinary sweep, from a request to a closed run."""

from pathlib import Path

from ireebench_async.record.request import Request
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.workflow.conduct import FrontEnd, Outcome, conduct, new_folder


async def run(request: Request, out: Path | None, front_end: FrontEnd) -> Outcome:
    return await conduct(new_folder(out, request, front_end), front_end, front_end.sweeper)


async def resume(path: Path, front_end: FrontEnd) -> Outcome:
    return await conduct(RunFolder.resume(path), front_end, front_end.sweeper)
