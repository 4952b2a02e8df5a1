from ireebench_async.core.events import CaseFinished, CaseStarted, Note
from ireebench_async.lab.step import Step
from tests.samples import case, result


def finished(of):
    return CaseFinished(result(case=of.key))


def test_a_step_hands_back_a_group_that_it_has_only_begun():
    first, second, third = (case(name) for name in "abc")
    step = Step({4: [first], 7: [second, third]}, seconds=0)
    assert not step.has_had_enough()  # however late, it finishes something
    kept = [Note("info", "hello"), CaseStarted(first.key), finished(first)]
    for event in [*kept, CaseStarted(second.key), finished(second)]:
        step.note(event)
    assert step.has_had_enough()
    assert (step.done, step.events) == ([4], kept)
