"""The HTML report: one file, with its data as JSON and a script that only writes it as text.

The keys and the order of the lists here are those that the scripts in `assets/` read.
"""

import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from urllib.parse import quote

import jinja2
import orjson
from markupsafe import Markup

from ireebench_async.core.cause import Cause
from ireebench_async.core.result import LATENCY, Result
from ireebench_async.instruments.memory import PEAK_MEMORY
from ireebench_async.metrics.table import METRICS, STUDIES
from ireebench_async.record.describe import fed, maker, remarks, spread
from ireebench_async.record.trends import software_notes
from ireebench_async.views.alerts import AlertView, alert_views
from ireebench_async.views.contest import contests
from ireebench_async.views.contrast import headline as contrast_headline
from ireebench_async.views.goldens import suite_tables
from ireebench_async.views.growth import growth_rows
from ireebench_async.views.metrics import shown, study_tables
from ireebench_async.views.page_data import contest_data, contrast_data, grid_data
from ireebench_async.views.report import Item, Report
from ireebench_async.views.shapes import shape_tables
from ireebench_async.views.troubles import state_of

_ASSETS = Path(__file__).with_name("assets")
_SCRIPTS = ("elements.js", "plots.js", "answers.js", "report.js")
_PLACE_OF_DATA = "<the-data>"  # no user's text can be this, once it is escaped
_MOST_DISPATCHES = 15
_MOST_LAUNCHES = 200
Json = dict[str, object]


def html_report(report: Report, written_in: Path) -> bytes:
    """Links to traces are relative to the folder `written_in`."""
    # With no "<" left, nothing in the data can end its script element.
    data = orjson.dumps(_PageData(report, written_in).whole()).replace(b"<", b"\\u003c")
    # A large run's data would be copied several times on its way through the template.
    before, after = _page(report).split(_PLACE_OF_DATA)
    return b"".join([before.encode(), data, after.encode()])


def _page(report: Report) -> str:
    devices = {result.device for result in report.briefs} | report.failed_devices.keys()
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(_ASSETS), autoescape=True)
    return templates.get_template("report.html").render(
        report=report,
        devices=len(devices),
        headline=contrast_headline(report.contrast) if report.contrast else report.headline,
        data=Markup(_PLACE_OF_DATA),
        style=Markup((_ASSETS / "report.css").read_text()),
        script=Markup("".join((_ASSETS / name).read_text(encoding="utf-8") for name in _SCRIPTS)),
    )


class _PageData:
    def __init__(self, report: Report, written_in: Path) -> None:
        self._report = report
        self._written_in = written_in
        self._expected_failures = set(report.verdict.expected_failures)

    def whole(self) -> Json:
        report = self._report
        results = sorted(report.results, key=lambda result: (result.device, result.case))
        shared: Json = {
            "results": self._every_result(),
            "devices": {
                name: f"{profile.model}, {profile.os_build}"
                for name, profile in report.profiles.items()
            },
            "metrics": {name: [each.title, each.unit] for name, each in METRICS.items()},
            "studies": [list(each) for each in (*suite_tables(results), *study_tables(results))],
            "troubles": [[*each[:3], each.places] for each in report.troubles],
        }
        if report.contrast:
            return shared | {"contrast": contrast_data(report.contrast)}
        return shared | {
            "alerts": [self._alert(alert) for alert in alert_views(report.verdict)],
            "changed": [self._change(item) for item in report.other_changes],
            "grid": grid_data(report.grid),
            "contests": [contest_data(each) for each in contests(results)],
            "shapes": [list(each) for each in shape_tables(results)],
        }

    def _alert(self, alert: AlertView) -> Json:
        worst = alert.group.cases[0]
        return {
            "title": alert.title,
            "causes": alert.causes,
            "context": alert.context,
            "rows": alert.rows,
            "metric": worst.metric,
            "history": list(self._history(worst.device, worst.case, worst.metric)),
            "dispatchTitle": alert.dispatch_title,
            "dispatches": alert.dispatch_rows,
            "trace": self._link(next(filter(None, (line.capture for line in alert.lines)), None)),
            "accept": alert.group.accept_command,
            "next": alert.group.next_command,
        }

    def _every_result(self) -> orjson.Fragment:
        """One at a time, and without their empty fields, which keeps a large run's page small."""
        report = self._report
        detailed = {result.identity for result in report.results}
        data = bytearray(b"[")
        for brief in sorted(report.briefs, key=lambda brief: (brief.device, brief.case)):
            if brief.cause == Cause.SAME_BYTES:
                continue
            result = report.every[brief.identity]
            fields = self._row(result)
            if brief.identity in detailed:
                fields |= self._details(result)
            data += orjson.dumps({name: value for name, value in fields.items() if value}) + b","
        if data.endswith(b","):
            data.pop()
        data += b"]"
        return orjson.Fragment(bytes(data))

    def _row(self, result: Result) -> Json:
        fields: Json = {
            "device": result.device,
            "case": result.case,
            "status": result.status,
            "error": result.error or result.trace_error or result.timeline_error,
        }
        if result.status != "ok":
            fields["status"] = state_of(result, self._expected_failures)
        if result.latency_ns:
            fields["median"] = result.latency_ns.median
            fields["interval"] = [result.latency_ns.low, result.latency_ns.high]
            fields["spread"] = spread(result)
        fields["memory"] = result.peak_memory_bytes
        if result.latency_ns:
            fields["notes"] = ", ".join(remarks(result))
        return fields | {field: self._link(path) for field, path in result.files.items()}

    def _details(self, result: Result) -> Json:
        fields: Json = {}
        origin = [*result.notes, maker(result.built_with)]
        if result.inputs:
            origin.insert(0, f"Fed {fed(result)}")
        fields["origin"] = list(filter(None, origin))
        fields["launches"] = [
            [round(launch.latency_ns), launch.throttled]
            for launch in result.launches[:_MOST_LAUNCHES]
        ]
        fields["history"] = list(self._history(result.device, result.case, LATENCY))
        fields["metrics"] = list(self._metrics(result))
        fields["findings"] = [note for study in result.studies.values() for note in study.notes]
        fields["charts"] = [
            asdict(chart)
            for name, studied in result.studies.items()
            if name in STUDIES and studied.details
            for chart in STUDIES[name].charts(studied.details, result.metrics)
        ]
        fields["dispatches"] = [
            [dispatch.name, dispatch.calls, dispatch.time_ns, dispatch.share]
            for dispatch in result.dispatches[:_MOST_DISPATCHES]
        ]
        if result.started:
            fields["span"] = [round(result.started, 2), round(result.finished, 2)]
        return fields

    def _metrics(self, result: Result) -> Iterator[list[object]]:
        for name, interval in result.metrics.items():
            if name in METRICS and name not in (LATENCY, PEAK_MEMORY):
                history = list(self._history(result.device, result.case, name))
                yield [name, shown(name, interval), *filter(None, [history])]

    def _history(self, device: str, case: str, metric: str) -> Iterator[list[object]]:
        key = (device, case, metric)
        step_times = {step.time for step in self._report.steps.get(key, [])}
        points = self._report.series.get(key, [])
        # With no points, `software_notes` still gives the first one's.
        for point, new_software in zip(points, software_notes(points), strict=False):
            is_step = point.time in step_times or bool(point.confirmed)
            yield [float(f"{point.median:.6g}"), point.label, is_step, new_software]

    def _change(self, item: Item) -> Json:
        return {
            "device": item.device,
            "case": item.case,
            "ratio": item.ratio,
            "metric": item.metric,
            "history": list(self._history(item.device, item.case, item.metric)),
            "label": item.label,
            "tone": item.tone,
            "detail": item.detail,
            "dispatches": growth_rows(item.dispatches),
            "trace": self._link(item.trace),
        }

    def _link(self, trace: str | None) -> str | None:
        if not trace:
            return None
        return "./" + quote(os.path.relpath(self._report.folder / trace, self._written_in))
