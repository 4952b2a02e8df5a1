"""The HTML report: one file, with its data as JSON and a script that only ever writes it as text."""

import os
from pathlib import Path
from urllib.parse import quote

import jinja2
import orjson
from markupsafe import Markup

from ireebench_async.core.result import Result
from ireebench_async.record.describe import remarks, spread
from ireebench_async.record.trends import software_notes
from ireebench_async.views.report import Report

_ASSETS = Path(__file__).with_name("assets")
_MOST_DISPATCHES = 15


def html_report(report: Report, written_in: Path) -> str:
    expected = set(report.verdict.expected_failures)

    def link(trace: str | None) -> str | None:
        return "./" + quote(os.path.relpath(report.folder / trace, written_in)) if trace else None

    def row(each: Result) -> dict[str, object]:
        key = each.device, each.case
        points, steps = (
            report.series.get(key, []),
            {change.time for change in report.steps.get(key, [])},
        )
        notes = software_notes(points)
        fields = {
            "device": each.device,
            "case": each.case,
            "status": "expected failure" if key in expected else each.status,
            "error": each.error or each.trace_error,
            "median": each.latency_ns and each.latency_ns.median,
            "interval": each.latency_ns and [each.latency_ns.low, each.latency_ns.high],
            "spread": spread(each),
            "memory": each.peak_memory_bytes,
            "notes": ", ".join(remarks(each)) if each.latency_ns else "",
            "launches": [
                [round(launch.latency_ns), launch.throttled] for launch in each.launches[:200]
            ],
            "history": [
                [round(p.median), p.label, p.time in steps or bool(p.confirmed), n]
                for p, n in zip(points, notes, strict=False)
            ],
            "dispatches": [
                [d.name, d.calls, d.time_ns, d.share] for d in each.dispatches[:_MOST_DISPATCHES]
            ],
            "trace": link(each.trace),
            "span": [round(each.started, 2), round(each.finished, 2)] if each.started else None,
        }
        return {name: value for name, value in fields.items() if value}

    changed = [
        {
            "device": i.device,
            "case": i.case,
            "ratio": i.ratio,
            "label": i.label,
            "alarming": i.alarming,
            "detail": i.detail,
            "dispatches": [
                [d.name, d.before_ns, d.after_ns] for d in i.dispatches[:_MOST_DISPATCHES]
            ],
            "trace": link(i.trace),
        }
        for i in report.changed
    ]
    data = {
        "results": [
            row(each) for each in sorted(report.results, key=lambda each: (each.device, each.case))
        ],
        "changed": changed,
        "devices": {
            name: f"{profile.model}, {profile.os_build}"
            for name, profile in report.profiles.items()
        },
        "failedDevices": report.failed_devices,
        "neverRun": report.never_run,
    }
    template = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS), autoescape=True
    ).get_template("report.html")
    return template.render(
        report=report,
        devices=len({each.device for each in report.results} | report.failed_devices.keys()),
        # With no "<" left, nothing in the data can end its script element.
        data=Markup(orjson.dumps(data).decode().replace("<", "\\u003c")),
        style=Markup((_ASSETS / "report.css").read_text()),
        script=Markup((_ASSETS / "report.js").read_text(encoding="utf-8")),
    )
