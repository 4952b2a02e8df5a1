"""The HTML report: one file, with its data as JSON and a script that only writes it as text.

The keys and the order of the lists here are those that `assets/report.js` reads.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import jinja2
import orjson
from markupsafe import Markup

from ireebench_async.core.result import Result
from ireebench_async.record.describe import fed, maker, remarks, spread
from ireebench_async.record.trends import software_notes
from ireebench_async.views.report import Item, Report
from ireebench_async.views.shapes import shape_tables

_ASSETS = Path(__file__).with_name("assets")
_MOST_DISPATCHES = 15
_MOST_LAUNCHES = 200
Json = dict[str, object]


def html_report(report: Report, written_in: Path) -> str:
    """Links to traces are relative to the folder `written_in`."""
    # With no "<" left, nothing in the data can end its script element.
    data = orjson.dumps(_PageData(report, written_in).whole()).decode().replace("<", "\\u003c")
    devices = {result.device for result in report.results} | report.failed_devices.keys()
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(_ASSETS), autoescape=True)
    return templates.get_template("report.html").render(
        report=report,
        devices=len(devices),
        data=Markup(data),
        style=Markup((_ASSETS / "report.css").read_text()),
        script=Markup((_ASSETS / "report.js").read_text(encoding="utf-8")),
    )


class _PageData:
    def __init__(self, report: Report, written_in: Path) -> None:
        self._report = report
        self._written_in = written_in
        self._expected_failures = set(report.verdict.expected_failures)

    def whole(self) -> Json:
        report = self._report
        results = sorted(report.results, key=lambda result: (result.device, result.case))
        return {
            "results": [self._result(result) for result in results],
            "changed": [self._change(item) for item in report.changed],
            "devices": {
                name: f"{profile.model}, {profile.os_build}"
                for name, profile in report.profiles.items()
            },
            "shapes": [list(each) for each in shape_tables(results)],
            "failedDevices": report.failed_devices,
            "neverRun": report.never_run,
        }

    def _result(self, result: Result) -> Json:
        """Without its empty fields, which keeps the page of a large run small."""
        fields: Json = {
            "device": result.device,
            "case": result.case,
            "status": result.status,
            "error": result.error or result.trace_error,
        }
        if (result.device, result.case) in self._expected_failures:
            fields["status"] = "expected failure"
        if result.latency_ns:
            fields["median"] = result.latency_ns.median
            fields["interval"] = [result.latency_ns.low, result.latency_ns.high]
            fields["spread"] = spread(result)
        fields["memory"] = result.peak_memory_bytes
        if result.latency_ns:
            fields["notes"] = ", ".join(remarks(result))
        origin = [*result.notes, maker(result.built_with)]
        if result.inputs:
            origin.insert(0, f"Fed {fed(result)}")
        fields["origin"] = list(filter(None, origin))
        fields["launches"] = [
            [round(launch.latency_ns), launch.throttled]
            for launch in result.launches[:_MOST_LAUNCHES]
        ]
        fields["history"] = list(self._history(result))
        fields["dispatches"] = [
            [dispatch.name, dispatch.calls, dispatch.time_ns, dispatch.share]
            for dispatch in result.dispatches[:_MOST_DISPATCHES]
        ]
        fields["trace"] = self._link(result.trace)
        if result.started:
            fields["span"] = [round(result.started, 2), round(result.finished, 2)]
        return {name: value for name, value in fields.items() if value}

    def _history(self, result: Result) -> Iterator[list[object]]:
        key = (result.device, result.case)
        step_times = {step.time for step in self._report.steps.get(key, [])}
        points = self._report.series.get(key, [])
        # With no points, `software_notes` still gives the first one's.
        for point, new_software in zip(points, software_notes(points), strict=False):
            is_step = point.time in step_times or bool(point.confirmed)
            yield [round(point.median), point.label, is_step, new_software]

    def _change(self, item: Item) -> Json:
        return {
            "device": item.device,
            "case": item.case,
            "ratio": item.ratio,
            "label": item.label,
            "alarming": item.alarming,
            "detail": item.detail,
            "dispatches": [
                [growth.name, growth.before_ns, growth.after_ns]
                for growth in item.dispatches[:_MOST_DISPATCHES]
            ],
            "trace": self._link(item.trace),
        }

    def _link(self, trace: str | None) -> str | None:
        if not trace:
            return None
        return "./" + quote(os.path.relpath(self._report.folder / trace, self._written_in))
