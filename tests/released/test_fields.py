"""Every field that a release wrote, to a file or to stdout, is still written with its type."""

import json
from pathlib import Path

from ireebench_async.testbed.phone import write
from ireebench_async.testbed.stand_in import write_module
from tests.helpers import SIMULATED, STAND_IN, elementwise, lines_of
from tests.released.golden import assert_nothing_lost

# How much the rest of the machine was doing, and how long things took, decide whether these appear.
OCCASIONAL = ("other_load", "waited_seconds", "seconds")
# What is below these is named by content.
OPAQUE = ("files", "properties")


def fields_of(value, path=""):
    """Such as `[].ratio.low: number`."""
    if isinstance(value, list):
        return {field for item in value for field in fields_of(item, f"{path}[]")} | {path}
    if isinstance(value, dict):
        kept = {key: item for key, item in value.items() if key not in OCCASIONAL + OPAQUE}
        inner = {field for key, item in kept.items() for field in fields_of(item, f"{path}.{key}")}
        return inner | {path}
    kinds = {bool: "boolean", int: "number", float: "number", str: "text"}
    return {path} if value is None else {path, f"{path}: {kinds[type(value)]}"}


def assert_fields_kept(name, documents):
    assert_nothing_lost(name, {topic: sorted(fields_of(each)) for topic, each in documents.items()})


def module(name, latency_us):
    return write_module(Path(name), latency_us=latency_us, hold_ms=1)


def test_fields_of_sweeps(lab, cli):
    lab.add_phone(tools=STAND_IN)
    Path("broken.vmfb").write_text("not a module")
    fast, slow = module("fast.vmfb", 1000), module("slow.vmfb", 2000)
    run = cli.sweep(fast, "broken.vmfb", "--launches=2", "--commit=c", "--json", status=1)
    paired = cli.sweep("ab", fast, slow, "--json", status=3)
    documents = {
        "run": run.json,
        "results.jsonl": run.results,
        "run.json": json.loads((run.folder / "run.json").read_text()),
        "csv": dict.fromkeys(cli("export", run.folder).stdout.splitlines()[0].split(",")),
        "legacy export": cli("export", run.folder, "--format=legacy").json,
        "dry run": cli(fast, *cli.devices, "--dry-run", "--json").json,
        "replay": cli("replay", run.folder, "fast", "--json").json,
        "ab": paired.json,
        "bisect": cli.sweep("bisect", fast, slow, "--json", status=3).json,
    }
    for event in lines_of(run.folder / "events.jsonl") + paired.events("compared"):
        if event["event"] not in ("probed", "note"):  # the first describes this machine's cores
            documents.setdefault(f"event {event['event']}", []).append(event)
    assert_fields_kept("sweep_fields", documents)


def test_fields_of_nights_and_the_history(lab, cli):
    lab.add_phone(tools=STAND_IN)
    night = ["nightly", "m.vmfb", "--launches=3", "--no-trace", "--json"]
    module("m.vmfb", 1000)
    cli.sweep(*night, "--commit=good")
    module("m.vmfb", 2000)
    slow = cli.sweep(*night, "--commit=slow", status=3)
    for _ in range(2):
        for latency_us in (1000, 1000, 1000, 2000, 2000, 2000):
            folder = Path(f"imported/{len(list(Path().glob('imported/*'))):02}")
            result = slow.result | {"case": "other", "commit": folder.name}
            result["latency_ns"] = dict.fromkeys(["median", "low", "high"], latency_us * 1000)
            write(folder / "results.jsonl", json.dumps(result) + "\n")

    def history(*arguments):
        return cli("history", *arguments, "--json").json

    documents = {
        "nightly": slow.json,
        "nightly.json": json.loads((slow.folder / "nightly.json").read_text()),
        "import": history("import", "imported"),
        "changes": history("changes"),
        "show": history("show", "m"),
        "accept": history("accept", "m"),
        "expect-failure": history("expect-failure", "m"),
        "prune": history("prune"),
    }
    assert_fields_kept("night_fields", documents)


def test_fields_of_the_other_commands(lab, cli):
    lab.add_phone(tools=STAND_IN)
    model = elementwise("f")
    write(
        Path("probe"),
        """#!/bin/sh\necho '[{"device": "X", "p50_gbps": 1, "p90_gbps": 2}]'""",
        0o755,
    )
    documents = {
        "devices": cli("devices", *cli.devices, "--json").json,
        "doctor": cli("doctor", *cli.devices, "--json").json,
        "clean": cli("clean", *cli.devices, "--json").json,
        "reserve": cli("reserve", *cli.devices, "--all-devices", "--release", "--json").json,
        "compile": cli("compile", model, "--json").json,
        "sizes": cli("sizes", model, "--target=native", "--json").json,
        "peak": cli("peak", "--probe=./probe", "--json").json,
        "kernel extract": cli("kernel", "extract", model, "--out=k", "--json").json,
        "kernel run": cli("kernel", "run", "k", *SIMULATED, "--json").json,
    }
    assert_fields_kept("command_fields", documents)
