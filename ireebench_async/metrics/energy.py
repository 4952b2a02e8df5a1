"""The power while the model is being called, the energy of one call, and the power at rest."""

import math
from collections.abc import Sequence
from statistics import median

from ireebench_async.core.result import Studied
from ireebench_async.core.text import listed
from ireebench_async.instruments.sampler import Sampled, Sampler, samples_in, within
from ireebench_async.metrics.base import Findings, Metric, Sample, Study
from ireebench_async.metrics.bench import NO_CLOCK, Bench, Drill, Drilled, Unmeasurable
from ireebench_async.metrics.power.base import Watts
from ireebench_async.metrics.power.table import Found, find_meter

_FEWEST_READINGS = 3
_LEAST_REST = 0.5  # seconds, for clocks to come down after a launch
_IDLE_SHARE = 0.5  # of a window
_SPARE = 1.2  # readings at the edges are lost, and the calls may be faster than they have been
_STRETCHES = 10  # a warm-up takes at least one, so they are short
_PREFIXES = (("", 1.0), ("m", 1e-3), ("u", 1e-6), ("n", 1e-9))


class _Electric(Metric):
    margin = 0.05

    def __init__(self, name: str, title: str, unit: str, *, is_watched: bool = False) -> None:
        self.name = name
        self.title = title
        self.unit = unit
        self.multiples = {f"\u00b5{unit}": 1e-6, f"u{unit}": 1e-6, f"m{unit}": 1e-3, unit: 1.0}
        self.is_watched = is_watched

    def show(self, value: float) -> str:
        prefix, scale = next((each for each in _PREFIXES if value >= each[1]), _PREFIXES[-1])
        return f"{value / scale:.4g} {prefix}{self.unit}"


# A faster build may well draw more power, so a night goes by the energy alone.
_ENERGY = _Electric("energy_j", "energy per call", "J", is_watched=True)
_POWER = _Electric("power_w", "power", "W")
_IDLE_POWER = _Electric("idle_power_w", "idle power", "W")


def _watts(found: Found, readings: Sequence[Sampled]) -> Watts:
    name = found.source.name
    if len(readings) < _FEWEST_READINGS:
        raise Unmeasurable(f"its {name} gave too few readings")
    watts = found.meter.watts(readings)
    if sum(watts.values()) <= 0:
        raise Unmeasurable(f"its {name} did not move, or could not be read")
    return watts


def _during_calls(drilled: Drilled, lag: float) -> list[Sampled]:
    moments = drilled.moments
    if not moments or not moments.done:
        raise Unmeasurable(NO_CLOCK)
    # A warm-up comes first, and takes as long as it likes, so the calls are found from their end.
    began = max(moments.done - drilled.calls.seconds, moments.start)
    if moments.ready and moments.done - moments.ready > lag:  # or a wrapper held the line back
        began = max(began, moments.ready)
    return within(samples_in(drilled.observation), began + lag, moments.done)


class Energy(Study):
    name = "energy"
    metrics = (_ENERGY, _POWER, _IDLE_POWER)

    def __init__(self) -> None:
        self._found: Found | None = None

    async def _find(self, bench: Bench) -> Found:
        if not self._found:
            self._found = await find_meter(
                bench.placement, bench.ask, lambda may_prompt: bench.root(may_prompt=may_prompt)
            )
        return self._found

    async def take(self, bench: Bench) -> Sample:
        found = await self._find(bench)
        meter = found.meter
        sampler = Sampler(meter.script, meter.period, found.root)
        sample = Sample()
        if bench.wants(_IDLE_POWER.name):
            await self._add_idle_power(bench, found, sampler, sample)
        calls = bench.calls_in((meter.lag + meter.window) * _SPARE)
        each = math.ceil(calls / _STRETCHES)
        drill = Drill(math.ceil(calls / each), each, bench.warm_up)
        drilled = await bench.drill(drill, [sampler])
        sample.data = _watts(found, _during_calls(drilled, meter.lag))
        power = sum(sample.data.values())
        calls_made = sum(stretch.calls for stretch in drilled.calls.stretches)
        sample.metrics[_POWER.name] = power
        sample.metrics[_ENERGY.name] = power * drilled.calls.seconds / calls_made
        return sample

    async def _add_idle_power(
        self, bench: Bench, found: Found, sampler: Sampler, sample: Sample
    ) -> None:
        settling = max(found.meter.lag, _LEAST_REST)
        seconds = settling + found.meter.window * _IDLE_SHARE * _SPARE
        readings = samples_in(await bench.rest(seconds, [sampler]))
        settled = [each for each in readings if each.time >= readings[0].time + settling]
        try:
            sample.metrics[_IDLE_POWER.name] = sum(_watts(found, settled).values())
        except Unmeasurable as why:
            sample.absent[_IDLE_POWER.name] = f"at rest, {why}"

    def conclude(self, samples: Sequence[Sample]) -> Findings:
        assert self._found
        source = self._found.source.name
        rails = {
            rail: round(median(sample.data.get(rail, 0.0) for sample in samples), 6)
            for rail in samples[0].data
        }
        note = f"Energy is from its {source} ({listed(list(rails))}), with the idle power left in"
        studied = Studied(
            notes=(note, *self._found.meter.caveats()),
            conditions={"energy": f"{source}: {', '.join(rails)}"},
            details={"source": source, "rails_w": rails},
        )
        return Findings(self.medians(samples), studied)


STUDY: type[Study] = Energy
