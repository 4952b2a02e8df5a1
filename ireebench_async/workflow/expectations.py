"""The failures that a user expects, held against a night's results."""

from collections.abc import Iterable, Sequence

from ireebench_async.core.result import Result
from ireebench_async.record.history import ExpectedFailure
from ireebench_async.record.trends import is_selected
from ireebench_async.record.verdict import NightlyVerdict


def note_expected_failures(
    rules: Iterable[ExpectedFailure], results: Sequence[Result], verdict: NightlyVerdict
) -> None:
    for rule in rules:
        named = [
            result
            for result in results
            if is_selected(result.device, [rule.device]) and is_selected(result.case, [rule.case])
        ]
        for result in named:
            # A lost device is not the failure that was expected.
            if result.status == "failed" and not result.retryable:
                verdict.expected_failures.append((result.device, result.case))
        label = f"'{rule.case}' on '{rule.device}'"
        if not named:
            verdict.warnings.append(f"the expected failure {label} matches no case")
        elif all(result.status == "ok" for result in named):
            verdict.warnings.append(f"{label} is expected to fail, and passes")
