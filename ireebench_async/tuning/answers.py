"""What a search says of itself, before any claim is made. Pure."""

from collections.abc import Sequence

from ireebench_async.core.result import Comparison
from ireebench_async.core.tuning import Candidate, Loser, Trial, Tuned, spelled
from ireebench_async.tuning.search import Search
from ireebench_async.tuning.sites import Bench, Site


def _loser(trial: Trial) -> Loser:
    choices = spelled(trial.candidate)
    return Loser(choices, trial.cause, trial.error, trial.command, trial.compile_command)


def answer_for(
    site: Site, bench: Bench, search: Search, candidate: Candidate, notes: Sequence[str]
) -> Tuned:
    """`candidate` is the search's best, or the default."""
    case = site.case_for(bench, candidate)
    trial = search.trials.get(candidate, Trial(candidate=candidate, outcome="unfit"))
    trials = search.trials.values()
    return Tuned(
        device=bench.device.name,
        model=case.model.name,
        case=bench.default.key,
        status="unconfirmed",
        flags=case.variant.flags,
        run_flags=case.variant.run_flags,
        driver=case.driver,
        threads=case.threads,
        cores=case.cores,
        static=case.model.static,
        verified=trial.verified,
        check=trial.check,
        output_error=trial.output_error,
        speedup_in_search=search.speedup if candidate else None,
        worth=search.worth() if candidate else (),
        tried=sum(bool(each.candidate) and each.outcome != "unfit" for each in trials),
        failures=tuple(_loser(each) for each in trials if each.outcome == "failed"),
        compile_command=trial.compile_command,
        notes=tuple(notes),
        choices=candidate,
    )


def rejection(candidate: Candidate, comparison: Comparison) -> str:
    ratio = comparison.ratio
    assert ratio
    return (
        f"Measured afresh on {comparison.device}, the search's best took {ratio.estimate:.2f} "
        f"[{ratio.low:.2f}, {ratio.high:.2f}] of the default's time. It was {spelled(candidate)}"
    )
