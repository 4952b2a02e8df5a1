from ireebench_async.instruments.base import Observation
from ireebench_async.instruments.stopwatch import moments_in


def test_a_shell_that_is_held_up_between_two_readings_does_not_shorten_the_load():
    stamps = [("before", 1.0), ("before", 1.25), ("before", 1.5), ("start", 9.0), ("ready", 12.0)]
    text = "".join(f"stopwatch {moment} {seconds}\n" for moment, seconds in stamps)
    moments = moments_in(Observation(texts={"stopwatch": text}))
    assert moments.ready - moments.start == 2.75
