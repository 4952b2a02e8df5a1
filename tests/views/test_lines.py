import io
from datetime import datetime

import pytest

from ireebench_async.core.events import LEVELS, DeviceState, Launched, Note, Output
from ireebench_async.core.result import Launch
from ireebench_async.views.lines import line_printer, lines_of

MOMENT = datetime(2030, 1, 15, 12, 34, 56).timestamp()


def test_every_line_of_an_event_says_when_and_where_and_is_safe_to_print():
    note = Note("warning", "one\n\x1b[2Jtwo", "m", device="phone", time=MOMENT)
    assert lines_of(note, "info") == (
        "warning",
        "12:34:56  phone  m  warning: one\n12:34:56  phone  m  warning: two",
    )


def test_a_missing_device_or_case_leaves_no_gap():
    assert lines_of(Note("info", "hello", time=MOMENT), "info").text == "12:34:56  hello"


def test_events_below_the_level_are_dropped():
    shown = [level for level in LEVELS if lines_of(Note(level, "text"), "warning")]
    assert shown == ["warning", "error"]


@pytest.mark.parametrize("event", [Output("stdout", "text"), Launched("m", Launch(latency_ns=1))])
def test_output_and_launches_are_only_for_debugging(event):
    assert lines_of(event, "info") is None
    assert lines_of(event, "debug").level == "debug"


def test_a_throttled_launch_is_shown_without_debugging():
    throttled = Launched("m", Launch(latency_ns=1, throttled="hot"))
    assert lines_of(throttled, "info").text.endswith("warning: launch: 1 ns (left out: hot)")


def test_the_printer_goes_on_after_its_stream_has_failed():
    class FailsOnce(io.StringIO):
        failed = False

        def write(self, text):
            if not self.failed:
                self.failed = True
                raise BrokenPipeError
            return super().write(text)

    stream = FailsOnce()
    show = line_printer(stream)
    show(Note("info", "lost", time=MOMENT))
    show(Note("debug", "hidden", time=MOMENT))
    show(Note("info", "shown", time=MOMENT))
    assert stream.getvalue() == "12:34:56  shown\n"


def test_a_wait_for_the_compiler_is_shown_without_debugging():
    assert lines_of(DeviceState("building"), "info") is None
    assert lines_of(DeviceState("building", "waiting for the compiler"), "info")
