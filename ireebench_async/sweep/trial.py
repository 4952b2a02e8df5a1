"""A test that is not timed: it is run once, or only built."""

from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.device.launch import launch
from ireebench_async.device.session import Session
from ireebench_async.runtime.table import HARNESSES
from ireebench_async.sweep.job import Job


async def try_out(session: Session, job: Job) -> None:
    """Raises `CaseError` if it does not pass."""
    recipe = job.recipe
    harness = HARNESSES[recipe.harness]
    trial = harness.trial
    if not trial or not trial.judge:
        return
    with harness.named_in_errors():
        argv = [*recipe.tool, *recipe.args]
        observed = await launch(session, job.case.key, argv, recipe.cpus, recipe.env)
        try:
            trial.judge(observed.done)
        except CaseError as error:
            if error.cause == Cause.WRONG_OUTPUT:
                job.verified = False
            raise
    if trial.verifies:
        job.has_passed = True
        job.verified = True
        job.verification = "matches the expected output"
