"""Minutes of calls without a pause: what the latency settles at, and when throttling begins."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ireebench_async.analysis import settling
from ireebench_async.analysis.settling import Span
from ireebench_async.core.result import GpuReading, Interval, Reading, Studied
from ireebench_async.core.text import duration
from ireebench_async.hardware.caps import SAG_SHARE
from ireebench_async.instruments import gpu as gpu_watch
from ireebench_async.instruments import sensors
from ireebench_async.instruments.base import Placement
from ireebench_async.instruments.sampler import Sampled, Sampler, samples_in
from ireebench_async.metrics.base import Chart, Findings, Sample, Study, Time
from ireebench_async.metrics.bench import NO_CLOCK, Bench, Drill, Drilled, Unmeasurable

SUSTAINED = "sustained_ns"
_POINTS = 120
_SPARE = 1.15  # the calls are counted beforehand, and may be faster than they have been
_LEAST_PERIOD = 0.1
_LONGEST_PERIOD = 3.0
_LEAST_SHARE_OF_THE_TIME = 0.8
_FEWEST_CALLS = 5
_BEFORE_GPU = "@gpu"


@dataclass(frozen=True)
class _Sensed:
    time: float  # in seconds from the first call
    reading: Reading
    gpu: GpuReading | None


@dataclass(frozen=True)
class _Curve:
    asked_seconds: float
    spans: list[Span]
    sensed: list[_Sensed]


def _sampler(placement: Placement) -> Sampler:
    script = sensors.reading_script(placement, is_frequent=True)
    if placement.gpu:
        script += f"\necho {_BEFORE_GPU}\n"
        script += gpu_watch.reading_script(placement.gpu, placement.profile)
    period = placement.settings.sustain / _POINTS
    return Sampler(script, min(max(period, _LEAST_PERIOD), _LONGEST_PERIOD))


def _sensed(sample: Sampled, began: float, placement: Placement) -> _Sensed:
    own, _, of_gpu = sample.text.partition(_BEFORE_GPU)
    gpu = gpu_watch.parse_samples(of_gpu, placement.gpu) if placement.gpu else None
    return _Sensed(sample.time - began, sensors.parse_reading(own, placement.platform), gpu)


def _curve(drilled: Drilled, placement: Placement) -> _Curve:
    """Up to the time that was asked for. A device that slows down takes longer over its calls."""
    moments = drilled.moments
    if not moments or not moments.done:
        raise Unmeasurable(NO_CLOCK)
    calls = drilled.calls
    # A tool's own times leave out what it does between calls, so they are fitted to the clock's.
    began = max(moments.done - calls.seconds, moments.start)
    if moments.ready and moments.ready < began:
        began = moments.ready
    scale = (moments.done - began) / calls.seconds
    asked = placement.settings.sustain
    spans: list[Span] = []
    elapsed = 0.0
    for stretch in calls.stretches:
        length = stretch.seconds * scale
        if elapsed + length / 2 > asked and len(spans) >= _FEWEST_CALLS:
            break
        spans.append(Span(elapsed, elapsed + length, stretch.latency_ns))
        elapsed += length
    if elapsed <= 0:
        raise Unmeasurable("the device's clock went backwards")
    sensed = [_sensed(each, began, placement) for each in samples_in(drilled.observation)]
    return _Curve(asked, spans, [each for each in sensed if each.time <= elapsed])


def _limits(reading: Reading) -> dict[str, int]:
    limits = {f"CPU {cluster.cpu}": cluster.limit_khz for cluster in reading.clusters}
    limits["GPU"] = reading.gpu_limit_hz
    return {part: limit for part, limit in limits.items() if limit}


def _sign_of_throttling(now: _Sensed, first: Reading) -> str | None:
    limits = _limits(now.reading)
    for part, opening in _limits(first).items():
        share = limits.get(part, opening) / opening
        if share < SAG_SHARE:
            return f"{part} was capped at {share:.0%}"
    if (now.reading.gpu_thermal_level or 0) > (first.gpu_thermal_level or 0):
        return "the GPU was capped"
    return gpu_watch.throttling(now.gpu)


def _throttling_begins(curve: _Curve) -> tuple[float, str] | None:
    """When, and by what sign."""
    signs = []
    for sensed in curve.sensed:
        if sign := _sign_of_throttling(sensed, curve.sensed[0].reading):
            signs.append((max(sensed.time, 0.0), sign))
            break
    rise = settling.rise_begins(curve.spans)
    if rise is None:
        return min(signs, default=None)
    if not signs:
        return rise, "the latency rose, though no cap was seen"
    time, sign = signs[0]
    return min(time, rise), sign


def _moment(seconds: float) -> str:
    if seconds >= 60:
        return duration(seconds)
    return f"{seconds:.3g}s"


def _notes(curve: _Curve, begins: tuple[float, str] | None) -> Iterator[str]:
    spans = curve.spans
    whole = _moment(spans[-1].end)
    if begins:
        time, sign = begins
        yield f"Throttling began after {_moment(time)} of {whole}: {sign}"
    else:
        yield f"No throttling was seen in {whole} without a pause"
    if len(spans) >= _FEWEST_CALLS and settling.is_still_rising(spans):
        yield "The latency was still rising at the end. Raise --sustain"
    if spans[-1].end < _LEAST_SHARE_OF_THE_TIME * curve.asked_seconds:
        yield f"The calls were faster than before, and so ended after only {whole}"


def _sensor_row(sensed: _Sensed) -> dict[str, float]:
    reading = sensed.reading
    gpu = sensed.gpu or GpuReading()
    row = {
        "seconds": round(sensed.time, 3),
        "temperature": reading.temperature,
        "gpu_temperature": gpu.temperature,
        "cpu_mhz": _scaled(reading.cpu_khz, 1e3),
        "cpu_cap_mhz": _scaled(reading.cpu_limit_khz, 1e3),
        "gpu_mhz": gpu.clock_mhz or _scaled(reading.gpu_hz, 1e6),
        "gpu_cap_mhz": _scaled(reading.gpu_limit_hz, 1e6),
    }
    return {name: value for name, value in row.items() if value is not None}


def _scaled(value: int | None, divisor: float) -> float | None:
    return value / divisor if value else None


def _lines(rows: Sequence[Mapping[str, float]], **titles: str) -> dict[str, Sequence[list[float]]]:
    lines = {
        title: [[row["seconds"], row[key]] for row in rows if key in row]
        for key, title in titles.items()
    }
    return {title: points for title, points in lines.items() if points}


class Sustained(Study):
    name = "sustained"
    metrics = (Time(SUSTAINED, "sustained latency", margin=0.05),)
    invites_throttling = True

    def sample_count(self, launches: int | None) -> int:
        return 1

    async def take(self, bench: Bench) -> Sample:
        placement = bench.placement
        calls = max(bench.calls_in(placement.settings.sustain * _SPARE), _FEWEST_CALLS)
        each = max(calls // round(_POINTS * _SPARE), 1)
        drilled = await bench.drill(Drill(math.ceil(calls / each), each), [_sampler(placement)])
        curve = _curve(drilled, placement)
        return Sample(metrics={SUSTAINED: settling.settled(curve.spans).median}, data=curve)

    def conclude(self, samples: Sequence[Sample]) -> Findings:
        """The curve is the first sample's. Only a pair has more."""
        curve: _Curve = samples[0].data
        intervals = self.medians(samples)
        if len(samples) == 1:
            intervals = {SUSTAINED: settling.settled(curve.spans)}
        begins = _throttling_begins(curve)
        middles = (((span.start + span.end) / 2, span.latency_ns) for span in curve.spans)
        details = {
            "seconds": round(curve.spans[-1].end, 3),
            "throttled_after_s": round(begins[0], 3) if begins else None,
            "curve": [[round(time, 3), round(value, 1)] for time, value in middles],
            "sensors": [_sensor_row(each) for each in curve.sensed if each.time >= 0],
        }
        studied = Studied(
            notes=tuple(_notes(curve, begins)),
            conditions={"sustain": f"{curve.asked_seconds:g} s"},
            details=details,
        )
        return Findings(intervals, studied)

    @staticmethod
    def values_behind(studied: Studied) -> int | None:
        """A slow model, or a tool that tells little, leaves the end of a curve few parts."""
        if studied.samples > 1:
            return studied.samples
        if "curve" not in studied.details:
            return None
        middles = [time for time, _ in studied.details["curve"]]
        return settling.settled_parts(middles, studied.details["seconds"])

    @staticmethod
    def charts(details: Mapping[str, Any], metrics: Mapping[str, Interval]) -> list[Chart]:
        rows = details["sensors"]
        began = details["throttled_after_s"]
        marks = {} if began is None else {"throttling": began}
        clocks = _lines(
            rows, cpu_mhz="CPU", cpu_cap_mhz="CPU cap", gpu_mhz="GPU", gpu_cap_mhz="GPU cap"
        )
        heat = _lines(rows, temperature="CPU", gpu_temperature="GPU")
        panels = [
            ("Latency without a pause", "ns", {"latency": details["curve"]}),
            ("Clocks and caps", "MHz", clocks),
            ("Temperature", "C", heat),
        ]
        return [
            Chart(title, "line", "s", unit, lines, marks, x_end=details["seconds"])
            for title, unit, lines in panels
            if lines
        ]


STUDY: type[Study] = Sustained
