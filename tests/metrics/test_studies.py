"""Studies from end to end. `benchmarks/truths.py` holds what depends on the clock to a tenth."""

import json
from pathlib import Path

import pytest

from benchmarks import known_truths as known
from ireebench_async.instruments.base import Observation
from ireebench_async.instruments.stopwatch import Moments
from ireebench_async.metrics.bench import Calls, Drilled, Stretch, Unmeasurable
from ireebench_async.metrics.load import load_ns
from tests.helpers import (
    QUICK,
    SIMULATED,
    assert_left_clean,
    elementwise,
    modules,
    phone_with,
    tools_with,
)
from tests.small_models import onnx_model

CALL = 0.001
ON_ONE_CORE = ["--driver=local-sync", "--no-verify", "--cooldown=0", "--min-time=2ms"]


def medians(result):
    return {name: interval["median"] for name, interval in result["metrics"].items()}


def by_device(run):
    return {result["device"]: result for result in run.results}


def with_local_tools(tools):
    Path("devices.toml").write_text(f'{Path("devices.toml").read_text()}tools = "{tools}"\n')


@pytest.mark.parametrize(
    ("ready", "done", "seconds"), [(10.3, 10.5, 0.3), (None, 10.5, 0.4), (10.5, 10.5, 0.4)]
)
def test_a_load_ends_before_the_first_call_whenever_the_tool_prints(ready, done, seconds):
    drilled = Drilled(Calls([Stretch(1, 0.1e9)]), Moments(10, ready, done), Observation())
    assert load_ns(drilled) == pytest.approx(seconds * 1e9)


@pytest.mark.parametrize("moments", [None, Moments(10, None, None), Moments(10, 9, None)])
def test_a_load_without_evidence_has_no_number(moments):
    with pytest.raises(Unmeasurable):
        load_ns(Drilled(Calls(), moments, Observation()))


def test_load_and_tail_on_phones_and_a_host(lab, cli):
    habits = {"load": 0.3, "first_call": 0.05, "slow_every": 33, "slow_call": 0.01}
    tools = known.paced_tools("tools", call=CALL, **habits)
    with_init = lab.add_phone(known.with_init(), tools=tools)
    lab.add_phone(tools=tools)
    lab.add_host(tools=tools)
    run = cli.sweep(*modules(), *SIMULATED, "--metric=load", "--metric=tail")
    results = by_device(run)
    for result in results.values():
        values = medians(result)
        assert values["load_ns"] > 0.29e9
        assert values["first_call_ns"] == pytest.approx(0.05e9)
        assert (values["p90_ns"], values["p99_ns"]) == pytest.approx((CALL * 1e9, 0.01e9))
        details = result["studies"]["tail"]["details"]
        assert sum(count for _, _, count in details["histogram"]) == details["calls"] >= 368

    assert "cold_load_ns" in results["phone1"]["metrics"]
    assert "perf.drop_caches 3" in (with_init.root / "data/cmd.log").read_text()
    # Their files are in memory, so neither root nor GNU's dd can make them cold.
    for name in ("phone2", "host1"):
        assert "cold_load_ns" not in results[name]["metrics"]
        assert any(note.startswith("No cold load time: ") for note in results[name]["notes"])
    assert "10.00 ms" in run.stdout.partition("Tail")[2]
    assert_left_clean(lab)


def test_energy_covers_the_calls_alone_and_says_why_it_is_missing(lab, cli):
    tools = known.paced_tools("tools", call=CALL, load=0.2, ending=0.2)
    on_cable = phone_with({"/data/dumpsys/battery": "  USB powered: true\n  level: 90\n"})
    hardware = [
        known.add_phone(lab, tools, known.rails, root_only=True),
        known.add_phone(lab, tools, known.rails, root_only=True, image=phone_with(su=None)),
        known.add_phone(lab, tools, known.battery, image=on_cable),
        known.add_phone(lab, tools),
        known.add_host(lab, tools, known.rapl),
        known.add_host(lab, tools, known.jetson),
    ]
    with known.ticking(hardware):
        run = cli.sweep(*modules(), *SIMULATED, "--metric=energy")
    assert "6 cases measured; no energy per call for 3 cases" in run.stdout
    results = by_device(run)
    for name, source in {"phone1": "power rails", "host1": "RAPL", "host2": "board rails"}.items():
        values = medians(results[name])
        assert values["power_w"] == pytest.approx(4, rel=0.25)
        assert values["energy_j"] == pytest.approx(values["power_w"] * CALL)
        assert values["idle_power_w"] == pytest.approx(1, rel=0.25)
        assert results[name]["studies"]["energy"]["details"]["source"] == source
    reasons = {"phone2": "only root", "phone3": "on a charger", "phone4": "no energy counter"}
    for name, why in reasons.items():
        assert results[name]["status"] == "ok"
        assert not results[name]["metrics"].keys() & {"power_w", "energy_j", "idle_power_w"}
        assert why in results[name]["studies"]["energy"]["absent"]["energy_j"]
    assert_left_clean(lab)


def test_sustained_speed_on_a_phone_that_throttles_and_one_that_does_not(lab, cli):
    tools = known.paced_tools("tools", call=CALL)
    hardware = [known.add_phone(lab, tools, throttles_after=1), known.add_phone(lab, tools)]
    with known.ticking(hardware):
        run = cli.sweep(*modules(), *SIMULATED, "--metric=sustained", "--sustain=4s")
    hot, cool = (by_device(run)[name] for name in ("phone1", "phone2"))
    assert medians(hot)["sustained_ns"] == pytest.approx(2 * medians(hot)["latency_ns"])
    details = hot["studies"]["sustained"]["details"]
    assert 0.5 < details["throttled_after_s"] < 3
    assert details["sensors"][-1].items() >= {"cpu_cap_mhz": 1401, "temperature": 48}.items()
    assert "CPU 7 was capped at 50%" in run.stdout
    assert medians(cool)["sustained_ns"] == pytest.approx(CALL * 1e9)
    assert cool["studies"]["sustained"]["details"]["throttled_after_s"] is None

    cli("report", run.folder, "--html=r.html")
    assert "Clocks and caps" in Path("r.html").read_text()
    (series,) = cli("history", "show", "m0", "--device=phone1", "--metric=sustained", "--json").json
    assert series["points"][0]["median"] == medians(hot)["sustained_ns"]


def test_a_tool_that_dies_in_a_study_fails_its_case(cli):
    with_local_tools(tools_with("case $* in *min_time=1x*) kill -SEGV $$;; esac"))
    result = cli.sweep(*modules(), *SIMULATED, "--metric=load", status=1).result
    assert result["cause"] == "crash"
    assert result["error"].startswith(
        "for --metric load, iree-benchmark-module was killed by SIGSEGV"
    )


def test_real_iree_and_a_wheel_keep_to_a_suites_limits_or_fail(cli):
    Path("s.toml").write_text(f"""
        metrics = ["load"]
        [[models]]
        source = "{onnx_model()}"
        runtimes = ["iree", "onnxruntime"]
        limits = {{ p99 = "10s", module_size = "1MB" }}
        [[models]]
        source = "{elementwise("f")}"
        limits = {{ module_size = "1kB", dispatch_count = 1 }}
    """)
    run = cli.sweep("s.toml", *QUICK, "--driver=local-sync", status=1)
    *kept, missed = sorted(run.results, key=lambda result: result["status"] == "failed")
    assert len(kept) == 2
    for result in kept:
        values = medians(result)
        assert values["p90_ns"] <= values["p99_ns"]
        assert values["first_call_ns"] < values["load_ns"]
    assert (missed["cause"], missed["latency_ns"]) == ("golden", None)
    assert missed["error"].endswith("over the limit of 1.0 kB")
    assert medians(missed)["dispatch_count"] == 1
    assert "1 case missed a limit" in run.stdout


def test_ab_and_bisect_go_by_the_metric_that_is_named(cli):
    good, bad = modules(2)
    script = "for each; do case $each in --module=*) module=${each#*=};; esac; done\n"
    script += 'grep -q "standin_[0-9_]*_000001" $module && sleep 0.5'
    with_local_tools(tools_with(script))
    asked = ["--metric=load", "--metric=module_size", "--no-verify", "--cooldown=0"]
    load, size = cli.sweep("ab", good, bad, *asked, "--json", status=3).json
    assert (load["metric"], load["verdict"]) == ("load_ns", "slower")
    assert (size["metric"], size["verdict"]) == ("module_bytes", "same")

    assert "one metric" in cli.sweep("bisect", good, bad, *asked, status=2).stderr
    run = cli.sweep("ab", good, bad, "--metric=dispatch_count", *SIMULATED, status=1)
    assert "The dispatch count cannot be compared" in run.stdout


def test_a_night_catches_a_real_build_that_doubles_only_its_memory(cli):
    def night(megabytes, status):
        known.keeps_memory("m.mlir", megabytes)
        flags = ["--compile-flag=--iree-opt-const-eval=false", "--margin=900", "--no-trace"]
        run = cli.sweep("nightly", "m.mlir", *ON_ONE_CORE, "--launches=3", *flags, status=status)
        return run, json.loads((run.folder / "nightly.json").read_text())

    night(40, 0)
    run, verdict = night(86, 3)
    (line,) = [line for line in verdict["suspects"] if line["outcome"] == "confirmed"]
    assert line["metric"] == "peak_memory_bytes"
    assert line["ratio"]["estimate"] == pytest.approx(2, rel=0.1)
    assert verdict["headline"] == "1 confirmed regression in peak memory"
    assert "peak memory" in (run.folder / "report.md").read_text()
    assert night(86, 0)[1]["headline"].endswith("1 still worse in peak memory")
    assert [line["outcome"] for line in night(40, 0)[1]["improvements"]] == ["fixed"]


def test_a_night_needs_no_rerun_for_a_size_and_accepting_it_ends_the_alert(cli):
    (module,) = modules()
    with_local_tools(tools_with(""))
    night = ["nightly", module, *SIMULATED, "--margin=900"]
    cli.sweep(*night)
    module.write_bytes(module.read_bytes() + bytes(5000))
    grown = cli.sweep(*night, status=3)
    assert "module size" in grown.stdout
    assert not list(grown.folder.glob("confirm*"))
    cli("history", "accept", "m0")
    assert "No confirmed slowdown" in cli.sweep(*night).stdout
