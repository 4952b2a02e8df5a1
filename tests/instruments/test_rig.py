"""Instruments together."""

from pathlib import Path

from ireebench_async.core.result import GpuReading, Reading
from ireebench_async.device import session as session_module
from ireebench_async.device.launch import launch
from ireebench_async.instruments.base import Fragments, Instrument, Observation
from ireebench_async.instruments.table import INSTRUMENTS
from tests.device.stand_ins import local_session
from tests.toys import toy_instrument


def test_observations_merge_and_the_first_wins():
    first = Observation(
        metrics={"a": 1, "both": 1}, before=Reading(battery=9), other_load=0.0, disturbance="first"
    )
    second = Observation(
        metrics={"b": 2, "both": 2},
        after=Reading(battery=8),
        other_load=2.0,
        gpu=GpuReading(),
        disturbance="second",
    )
    assert first.merge(second) == Observation(
        metrics={"a": 1, "b": 2, "both": 1},
        before=Reading(battery=9),
        after=Reading(battery=8),
        other_load=0.0,
        gpu=GpuReading(),
        disturbance="first",
    )


class Logger(Instrument):
    """Writes its name to $LOG at each moment of a launch."""

    def __init__(self, name):
        self.name = name
        self.times_asked = 0

    def fragments(self, placement):
        self.times_asked += 1
        return Fragments(
            before=f'echo before {self.name} >>"$LOG"',
            wrapper=f"""sh -c 'echo around {self.name} >>"$LOG"; exec "$@"' sh""",
            after=f'echo after {self.name} >>"$LOG"',
        )

    def read(self, section, placement):
        return Observation()


async def test_instruments_nest_in_the_tables_order(monkeypatch):
    monkeypatch.setattr(session_module, "INSTRUMENTS", {name: Logger(name) for name in "ab"})
    log = Path("log").absolute()
    async with local_session(monkeypatch) as session:
        await launch(session, "case", ["true"], (), {"LOG": str(log)})
    assert log.read_text().splitlines() == [
        "before a",
        "before b",
        "around a",
        "around b",
        "after b",
        "after a",
    ]


async def test_fragments_are_asked_for_once_for_each_placement(monkeypatch):
    logger = Logger("a")
    monkeypatch.setitem(INSTRUMENTS, "a", logger)
    async with local_session(monkeypatch) as session:
        for cpus in [(), (), (0,), (0,)]:
            await launch(session, "case", ["true"], cpus, {"LOG": "/dev/null"})
    assert logger.times_asked == 2


async def test_an_instrument_in_the_table_needs_nothing_else_to_report_its_metric(monkeypatch):
    monkeypatch.setitem(INSTRUMENTS, "toy", toy_instrument.INSTRUMENT)
    counter = Path("counter").absolute()
    counter.write_text("5\n")
    argv = ["sh", "-c", 'echo 12 >"$TOY_COUNTER"']
    async with local_session(monkeypatch) as session:
        observed = await launch(session, "case", argv, (), {"TOY_COUNTER": str(counter)})
    assert observed.observation.metrics == {"toy_count": 7}
