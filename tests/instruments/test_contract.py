"""What every instrument must do. Each needs at least one entry in `SAMPLES`."""

from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.core.result import GpuReading, Reading
from ireebench_async.core.settings import Settings
from ireebench_async.device.launch import launch
from ireebench_async.instruments import memory
from ireebench_async.instruments.base import Observation, Placement
from ireebench_async.instruments.table import INSTRUMENTS
from ireebench_async.platforms.table import platform_of
from tests.device.stand_ins import host_profile, local_session
from tests.toys import toy_instrument


@dataclass(frozen=True)
class Sample:
    """A section that the instrument prints, what it means, and a place where it applies."""

    section: str
    meaning: Observation
    profile: Profile = field(default_factory=host_profile)
    gpu: Gpu | None = None
    programs: dict[str, str] = field(default_factory=dict)  # stand-ins, by name
    needs: tuple[str, ...] = ()

    @property
    def placement(self):
        return Placement(self.profile, platform_of(self.profile), Settings(), gpu=self.gpu)


def peak_sample(meter, section, needs):
    meaning = Observation(metrics={"peak_memory_bytes": 2 << 20})
    return Sample(section, meaning, host_profile(memory_meter=meter), needs=(needs,))


def gpu_sample(vendor, tool, section, reading):
    return Sample(
        section,
        Observation(gpu=reading),
        host_profile(properties={"programs": tool}),
        Gpu(name="card", vendor=vendor),
        {tool: f"#!/bin/sh\necho '{section}'; echo a warning >&2"},
    )


SAMPLES = {
    "sensors": [
        Sample(
            "\ntemp 41000\nuptime 10.00 0\nstat cpu  100 0 0 0 0 0 0 0\nafter\n"
            "\ntemp 43500\nuptime 12.00 0\nstat cpu  400 0 0 0 0 0 0 0\n"
            "0m0.00s 0m0.00s\n0m1.50s 0m0.50s\n",
            Observation(
                before=Reading(temperature=41), after=Reading(temperature=43.5), other_load=0.5
            ),
            host_profile(files={"/sys/class/thermal/thermal_zone_gone/type": "cpu"}),
        )
    ],
    "memory": [
        peak_sample("gnu", "Max RSS (KiB): 2048\n", needs="/usr/bin/time"),
        peak_sample("perl", "Max RSS (KiB): 2048\n", needs="perl"),
        peak_sample("toybox", "Real time (s): 0.1\nMax RSS (KiB): 2048\n", needs="toybox"),
    ],
    "gpu": [
        gpu_sample(
            "nvidia",
            "nvidia-smi",
            "clocks.current.sm [MHz], power.draw [W]\n1980 MHz, 600.5 W\n",
            GpuReading(clock_mhz=1980, power_w=600.5),
        ),
        gpu_sample(
            "amd",
            "rocm-smi",
            '{"card0": {"sclk clock speed:": "(2500Mhz)"}}',
            GpuReading(clock_mhz=2500),
        ),
    ],
    "toy": [Sample("5 12\n", Observation(metrics={"toy_count": 7}))],
}
# The toy is held to the contract too, since it is the example to copy.
UNDER_TEST = INSTRUMENTS | {"toy": toy_instrument.INSTRUMENT}

every_sample = pytest.mark.parametrize(
    ("instrument", "sample"),
    [
        pytest.param(instrument, sample, id=f"{name}{position}")
        for name, instrument in UNDER_TEST.items()
        for position, sample in enumerate(SAMPLES.get(name, []))
    ],
)


@pytest.mark.parametrize("name", UNDER_TEST)
def test_every_instrument_has_a_sample_and_a_name_for_its_section(name):
    assert SAMPLES.get(name)
    assert name.isidentifier()
    assert name != "leased"  # the launch's own section


@every_sample
def test_a_known_section_is_read_right(instrument, sample):
    assert instrument.fragments(sample.placement)
    assert instrument.read(sample.section, sample.placement) == sample.meaning


@every_sample
def test_an_empty_section_says_nothing(instrument, sample):
    assert instrument.read("", sample.placement) == Observation()


@every_sample
@given(noise=st.binary(), start=st.integers(0, 200), length=st.integers(0, 200))
def test_a_damaged_section_never_raises(instrument, sample, noise, start, length):
    garbage = noise.decode(errors="replace")
    damaged = sample.section[:start] + garbage + sample.section[start + length :]
    for section in (garbage, damaged):
        assert isinstance(instrument.read(section, sample.placement), Observation)


@every_sample
def test_an_endless_number_never_raises(instrument, sample):
    for position, character in enumerate(sample.section):
        if character.isdigit():
            section = sample.section[:position] + "9" * 5000 + sample.section[position:]
            assert isinstance(instrument.read(section, sample.placement), Observation)


@every_sample
@pytest.mark.parametrize("shell", ["sh", "dash", "mksh", "bash"])
async def test_the_tools_status_and_output_are_unchanged(
    instrument, sample, shell, monkeypatch, request
):
    """With the rest of the table around it, as in any launch."""
    request.getfixturevalue("needs")(shell, *sample.needs)
    monkeypatch.setitem(INSTRUMENTS, instrument.name, instrument)
    monkeypatch.setitem(memory._WORDY_TIMES, "toybox", "toybox time -v")  # no /system/bin here
    word = "it's \\n $HOME  %"
    tool = 'printf "%s" "$1"; echo "$2" >&2; exit "$3"'
    async with local_session(
        monkeypatch, sample.profile, shell=shell, programs=sample.programs
    ) as session:
        for status in (0, 3):
            argv = ["sh", "-c", tool, "tool", word, "a complaint", str(status)]
            observed = await launch(session, "case", argv, (), {}, gpu=sample.gpu)
            assert observed.done.status == status
            assert observed.done.stdout == word.encode()
            assert observed.done.stderr == b"a complaint\n"
        assert list(Path(session.store.scratch).iterdir()) == []
