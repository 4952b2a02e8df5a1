from ireebench_async.core.cause import Cause, Failure
from ireebench_async.core.errors import CaseError, Unsupported
from ireebench_async.core.events import CaseFinished
from ireebench_async.record.journal import parse_event
from ireebench_async.support.files import to_json
from tests.samples import result


def test_the_released_words_are_all_there():
    released = """budget busy checksum compile crash device download import missing protocol stopped
        timeout tool tools trace unsupported wrong_output"""
    assert set(released.split()) <= set(Cause)


def test_only_what_does_not_apply_or_was_not_wanted_is_a_skip():
    assert {cause for cause in Cause if Failure(cause, "").is_skip} == {
        "unsupported",
        "budget",
        "stopped",
        "same_bytes",
        "expected",
    }
    assert Unsupported("").failure.is_skip
    assert not CaseError(Cause.BUSY, "").failure.is_skip


def test_a_resume_retries_what_says_nothing_about_the_case():
    assert result(status="failed", cause="device").retryable
    assert not result(status="failed", cause="compile").retryable
    assert not result().retryable


def test_a_later_releases_cause_does_not_cost_its_line():
    line = to_json(CaseFinished(result(status="failed", cause="not invented yet")))
    assert parse_event(line).result.cause == "not invented yet"
