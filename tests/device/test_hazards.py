"""Whole sweeps on phones that behave as real ones do."""

import random
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from ireebench_async.testbed import hazards
from ireebench_async.testbed.devices import wait_until
from ireebench_async.testbed.phone import plain_phone, write
from tests.helpers import (
    CPUFREQ,
    MATMUL,
    QUICK,
    SIMULATED,
    STAND_IN,
    WHEEL_TOOLS,
    assert_left_clean,
    clock_files,
    data,
    elementwise,
    governors,
    modules,
    phone_with,
    tools_with,
)

WATCHING = ["--launches=2", "--no-verify"]
BIG_LIMIT = f"{CPUFREQ}/policy6/scaling_max_freq"
TOP = "2802000"


def by_device(run):
    return {result["device"]: result for result in run.results}


def notes(result):
    return " ".join(result["notes"])


def state_of(phone):
    owners = {path: path.stat().st_uid for path in (phone.root / "sys").rglob("*")}
    screen = [(phone.root / "data" / name).read_text() for name in ("dumpsys/power", "wakelock")]
    return clock_files(phone), owners, screen


def zones(name):
    lines = data(f"phones/thermal-zones/{name}.tsv").read_text().splitlines()
    return [tuple(line.split("\t")) for line in lines]


def test_eight_phones_with_a_hazard_each_give_eight_right_outcomes(lab, cli):
    """With default settings and the real tools. The standing cap alone takes 45 s."""
    plain = plain_phone()
    images = {
        "paused": hazards.pausing_cores(replace(plain, su=None)),
        "capped": hazards.capped(plain),
        "zones": hazards.thermal_zones(plain),
        "deaf": hazards.refusing_input(plain),
        "pixel": hazards.hidden_clocks(hazards.resetting_tunables(hazards.lit(plain))),
        "vulkan": hazards.with_vulkan(plain, "mali", minor=1),
        "magisk": hazards.unanswered_magisk(plain),
        "pages": hazards.with_pages(plain),
    }
    phones = {name: lab.add_phone(image, tools=WHEEL_TOOLS) for name, image in images.items()}
    before = [state_of(phone) for phone in phones.values()]
    run = cli.sweep(elementwise("f"), status=1)

    on_cpu = {result["device"]: result for result in run.results if "/big" in result["case"]}
    results = {name: on_cpu[phone.name] for name, phone in phones.items()}
    assert (
        "aligned for pages of 4 KiB, and the device's are 16 KiB" in results.pop("pages")["error"]
    )
    assert {(result["status"], result["verified"]) for result in results.values()} == {("ok", True)}
    assert [name for name, result in results.items() if "capped" in notes(result)] == ["capped"]
    assert "CPU 6-7 capped at 64%" in notes(results["capped"])
    assert (results["deaf"]["screen"], results["pixel"]["screen"]) == ("on", "off")
    assert max(launch["waited_seconds"] for launch in results["zones"]["launches"]) < 30
    (gpu_case,) = (result for result in run.results if "/gpu0" in result["case"])
    assert (gpu_case["status"], gpu_case["error"]) == (
        "skipped",
        "Mali has Vulkan 1.1, and IREE needs 1.3",
    )
    assert (phones["magisk"].root / "data/magisk").read_text() == ""
    assert [state_of(phone) for phone in phones.values()] == before
    assert_left_clean(lab)


# Paused cores


def test_a_paused_core_is_woken_for_the_proof_the_check_and_each_launch(lab, cli):
    lab.add_phone(hazards.pausing_cores(phone_with(su=None)))
    hidden = hazards.pausing_cores(phone_with(su=None))
    hidden_files = [path for path in hidden.files if path.endswith(("/active_cpus", "/max_cpus"))]
    phone = lab.add_phone(replace(hidden, root_only=hidden_files))
    run = cli.sweep(MATMUL, *QUICK, "--launches=2")
    assert [result["verified"] for result in run.results] == [True, True]
    assert {"40", "80", "c0"} <= set((phone.root / "data/taskset.log").read_text().split())
    assert_left_clean(lab)


def test_a_refused_launch_is_repeated_on_a_phone_that_hides_its_core_ctl(lab, cli):
    refuse_twice = """read n </data/refusals; echo $((n + 1)) >/data/refusals
    [ "${n:-0}" -ge 2 ] || { echo "taskset: failed to set: Invalid argument" >&2; exit 1; }
    shift; exec "$@"
    """
    lab.add_phone(phone_with(scripts={"taskset": refuse_twice}), tools=STAND_IN)
    assert cli.sweep(*modules(), *SIMULATED).result["status"] == "ok"


def test_a_core_that_never_wakes_costs_only_its_own_cases_and_opens_no_prompt(lab, cli):
    image = hazards.unanswered_magisk(hazards.pausing_cores(plain_phone(), hazards.FOR_EVER))
    phone = lab.add_phone(image)
    run = cli.sweep(MATMUL, *QUICK, "--cores=big", "--cores=mid", status=1)
    errors = {result["cores"]: result["error"] for result in run.results}
    assert errors["mid"] is None
    assert errors["big"].endswith("is paused, and 4 s of load did not wake it. Try --cores mid")
    assert (phone.root / "data/magisk").read_text() == ""
    assert_left_clean(lab)


@pytest.mark.parametrize("flags", [[], ["--pin-cpu-freq"]])
def test_root_keeps_the_cores_awake_and_lets_them_go_again(lab, cli, flags):
    phone = lab.add_phone(hazards.pausing_cores(plain_phone(), hazards.FOR_EVER), tools=STAND_IN)
    before = clock_files(phone)
    assert cli.sweep(*modules(), *SIMULATED, *flags).result["status"] == "ok"
    assert clock_files(phone) == before


# Caps and heat


def test_a_cap_from_the_start_is_waited_out_or_else_noted_and_kept_apart(lab, cli):
    lab.add_phone(tools=STAND_IN)
    passing = lab.add_phone(hazards.capped(plain_phone()), tools=STAND_IN)
    lab.add_phone(hazards.capped(plain_phone()), tools=STAND_IN)
    run = cli.start(*modules(), *WATCHING, "--settle-timeout=5")
    run.until("device_state", device="phone2", state="cooling")
    (passing.root / BIG_LIMIT).write_text(TOP)
    free, waited, capped = map(by_device(run.wait()).get, ("phone1", "phone2", "phone3"))
    assert {launch["before"]["cpu_limit_khz"] for launch in waited["launches"]} == {int(TOP)}
    assert waited["conditions"] == free["conditions"]
    assert "capped" not in notes(waited)
    assert capped["conditions"] == free["conditions"] | {"cap": "CPU 6-7 capped at 64%"}
    assert re.search(r"capped at 64%, and .* \(on phone3\)", run.stdout)


def test_a_cap_counts_on_every_cluster_in_use_and_on_no_other_even_without_waiting(lab, cli):
    phone = lab.add_phone(tools=STAND_IN)
    (phone.root / CPUFREQ / "policy0/scaling_max_freq").write_text("901500\n")
    run = cli.sweep(*modules(), *SIMULATED, "--cores=big", "--cores=all")
    caps = {result["cores"]: result["conditions"].get("cap") for result in run.results}
    assert caps == {"big": None, "all": "CPU 0-3 capped at 50%"}


def test_launches_from_before_a_standing_cap_lifted_are_not_mixed_with_later_ones(lab, cli):
    script = f"""echo >>/data/local/tmp/count
    [ $(wc -l </data/local/tmp/count) != 3 ] || su root sh -c 'echo {TOP} >/{BIG_LIMIT}'"""
    lab.add_phone(hazards.capped(plain_phone()), tools=tools_with(script))
    result = cli.sweep(*modules(), "--launches=4", "--no-verify", "--settle-timeout=0").result
    assert [launch["before"]["cpu_limit_khz"] for launch in result["launches"]] == [int(TOP)] * 4
    assert "cap" not in result["conditions"]


def test_an_adrenos_thermal_level_is_a_cap_on_gpu_cases_alone(lab, cli):
    lab.add_phone(hazards.with_adreno(plain_phone(), thermal_level=1), tools=STAND_IN)
    run = cli.sweep(elementwise("f"), *WATCHING, "--settle-timeout=0")
    caps = {result["driver"]: result["conditions"].get("cap") for result in run.results}
    assert caps == {"local-task": None, "vulkan": "GPU capped at 67%"}


def test_real_zone_lists_run_when_cold_and_wait_when_hot(lab, cli):
    names = ["galaxy-s23", "sm8850-cold.partial", "sm8850-hot.partial"]
    for seed, name in enumerate(names * 2):
        listed = [*zones(name), ("socd", 70)]
        random.Random(seed).shuffle(listed)
        lab.add_phone(hazards.thermal_zones(plain_phone(), listed), tools=STAND_IN)
    run = cli.sweep(*modules(), *WATCHING, "--settle-timeout=1", status=1)
    errors = [result["error"] for _, result in sorted(by_device(run).items())]
    assert [error is None for error in errors] == [True, True, False] * 2
    assert re.match(r"too hot: 8\d C in cpu-", errors[2])


# The screen


@pytest.mark.parametrize("wakefulness", ["Awake", "Dreaming"])
def test_a_dark_phone_on_a_network_is_held_awake_until_the_end(lab, cli, wakefulness):
    tools = tools_with("cat /data/dumpsys/power /data/wakelock >/data/local/tmp/seen")
    phone = lab.add_phone(hazards.lit(plain_phone(), wakefulness), tools=tools)
    assert cli.sweep(*modules(), *SIMULATED).result["screen"] == "off"
    assert (phone.root / "data/local/tmp/seen").read_text() == "mWakefulness=Asleep\nheld\n"
    assert state_of(phone)[2] == ["mWakefulness=Awake\n", ""]


def test_a_screen_that_stays_on_is_warned_of_and_recorded(lab, cli):
    lab.add_phone(hazards.refusing_input(plain_phone()), tools=STAND_IN)
    lab.add_phone(hazards.without_wake_locks(plain_phone()), tools=STAND_IN)
    run = cli.sweep(*modules(), *SIMULATED)
    assert [(each["screen"], each["notes"][-1]) for each in run.results] == [
        ("on", "The screen was on")
    ] * 2
    assert "would not turn off" in run.stderr
    assert "no wake lock for adb over a network, so its screen stays on" in run.stderr


POWER_COMMANDS = """case "$1 $2" in
  "power sleep") echo mWakefulness=Asleep >/data/dumpsys/power ;;
  "power wakeup") echo mWakefulness=Awake >/data/dumpsys/power ;;
esac"""


def test_a_phone_that_refuses_input_is_darkened_and_woken_by_its_power_service(lab, cli):
    deaf = hazards.refusing_input(plain_phone())
    image = replace(deaf, scripts={**deaf.scripts, "cmd": POWER_COMMANDS})
    phone = lab.add_phone(image, tools=STAND_IN)
    assert cli.sweep(*modules(), *SIMULATED).result["screen"] == "off"
    assert (phone.root / "data/dumpsys/power").read_text() == "mWakefulness=Awake\n"


def test_the_wake_lock_of_a_killed_sweep_is_released_without_a_prompt(lab, cli):
    phone = lab.add_phone(hazards.unanswered_magisk(hazards.lit(plain_phone())), tools=STAND_IN)
    before = state_of(phone)
    run = cli.start(*modules(hold_ms=200_000), *SIMULATED).until("case_started")
    run.process.kill()
    run.process.wait()
    cli.sweep(*modules(), *SIMULATED)
    assert state_of(phone) == before
    assert (phone.root / "data/magisk").read_text() == ""


# The governor


def test_a_phone_that_is_not_pinned_warms_up_until_its_governor_has_followed(lab, cli):
    phone = lab.add_phone(tools=tools_with('echo "$@" >>/data/local/tmp/seen'))
    cli.sweep(*modules(), *SIMULATED)
    cli.sweep(*modules(), *SIMULATED, "--pin-cpu-freq")
    seen = (phone.root / "data/local/tmp/seen").read_text()
    assert [float(each) for each in re.findall(r"warmup_time=(\S+)", seen)] == [0.3, 0.002]


def test_a_case_that_is_still_getting_faster_says_so(lab, cli):
    slow_first = """"$real" "$@" | awk '!done && sub(/"real_time": /, "&1") { done = 1 } 1'; exit"""
    lab.add_phone(tools=tools_with(slow_first))
    lab.add_phone(tools=STAND_IN)
    results = by_device(cli.sweep(*modules(latency_us=500), "--launches=3", "--no-verify"))
    assert "still getting faster" in notes(results["phone1"])
    assert "still getting faster" not in notes(results["phone2"])


def test_a_pin_leaves_the_governor_alone_where_the_limits_hold_the_clock(lab, cli):
    tools = tools_with(
        f"cat /{CPUFREQ}/policy6/scaling_{{governor,min_freq}} >/data/local/tmp/seen"
    )
    phone = lab.add_phone(hazards.resetting_tunables(plain_phone()), tools=tools)
    before = state_of(phone)
    assert cli.sweep(*modules(), *SIMULATED, "--pin-cpu-freq").result["pinned"]
    assert (phone.root / "data/local/tmp/seen").read_text().split() == ["sched_pixel", TOP]
    assert state_of(phone) == before


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_governor_that_must_be_left_gets_its_tunables_and_their_owners_back(lab, cli, is_killed):
    image = hazards.resetting_tunables(plain_phone())
    files = {path: text for path, text in image.files.items() if "scaling_min_freq" not in path}
    tools = tools_with("while [ ! -e /data/go ]; do sleep 0.1; done")
    phone = lab.add_phone(replace(image, files=files), tools=tools)
    before = state_of(phone)
    run = cli.start(*modules(), *SIMULATED, "--pin-cpu-freq").until("case_started")
    tunable = phone.root / CPUFREQ / "policy6/sched_pixel/up_rate_limit_us"
    wait_until(lambda: tunable.exists() and tunable.read_text() == "0\n", "the reset")
    assert governors(phone) == {"performance"}
    if is_killed:
        run.process.kill()
        run.process.wait()
    (phone.root / "data/go").touch()
    if is_killed:
        run = cli.start(*modules(), *SIMULATED)
    run.wait()
    assert state_of(phone) == before


def test_a_cap_or_a_boost_at_the_time_of_the_pin_does_not_become_lasting(lab, cli):
    capped = lab.add_phone(hazards.capped(plain_phone()), tools=STAND_IN)
    minimum = f"/{CPUFREQ}/policy6/scaling_min_freq"
    # The boost ends just after root has first read the limits.
    su = f"""/system/real-su "$@"; case $* in *scaling_available*)
      [ -s /data/magisk ] || /system/real-su root sh -c 'echo 300000 >{minimum}'
      echo read >/data/magisk;; esac"""
    boosted = lab.add_phone(tools=STAND_IN)
    (boosted.root / "system/bin/su").rename(boosted.root / "system/real-su")
    write(boosted.root / "system/bin/su", f"#!/system/bin/sh\n{su}\n", 0o755)
    (boosted.root / minimum[1:]).write_text("1401000\n")
    cli.sweep(*modules(), *WATCHING, "--pin-cpu-freq", "--settle-timeout=0")
    assert (capped.root / BIG_LIMIT).read_text().strip() == TOP
    assert (boosted.root / minimum[1:]).read_text() == "300000\n"


# Pins


def test_a_pin_is_read_through_root_on_every_cluster_in_use(lab, cli):
    def after_the_pin(script):
        return tools_with(f"su root sh -c '{script}'", folder=f"tools{len(lab.machines)}")

    little = f"/{CPUFREQ}/policy0/cpuinfo_cur_freq"
    image = hazards.hidden_clocks(plain_phone())
    for script in ("true", f"echo 300000 >{little}", f": >{little}"):
        lab.add_phone(image, tools=after_the_pin(script))
    results = by_device(cli.sweep(*modules(), *SIMULATED, "--pin-cpu-freq", "--cores=all"))
    held, sagged, unread = (results[f"phone{number}"] for number in (1, 2, 3))
    assert [held["pinned"], sagged["pinned"], unread["pinned"]] == [True, False, False]
    assert sagged["launches"][0]["throttled"] == "the CPU clock fell to 17% of its pin"
    assert "The pin is not verified" in notes(unread)
    assert len({result["conditions"]["clocks"] for result in results.values()}) == 3


def test_a_gpus_pin_is_read_through_root_too(lab, cli):
    lower = "su root sh -c 'echo 300000000 >/sys/class/kgsl/kgsl-3d0/devfreq/cur_freq'"
    image = hazards.hidden_clocks(hazards.with_adreno(plain_phone()))
    lab.add_phone(image, tools=STAND_IN)
    lab.add_phone(image, tools=tools_with(lower))
    run = cli.sweep(elementwise("f"), *SIMULATED, "--driver=vulkan", "--pin-gpu-freq")
    assert {name: each["pinned"] for name, each in by_device(run).items()} == {
        "phone1": True,
        "phone2": False,
    }


# Root


def boot_as(lab, phone, user):
    phone.boot = re.sub(r"--userspec=\S+", f"--userspec={user}:{user}", phone.boot)
    phone.reboot()
    phone.wait_until_up()
    lab.adb("disconnect", phone.entry["serial"])


def test_what_root_pushed_can_be_used_evicted_and_cleaned_by_the_shell(lab, cli):
    phone = lab.add_phone(tools=STAND_IN, store_limit_mb=1)
    big = []
    for module in modules(2):
        module.write_bytes(module.read_bytes() + bytes(600_000))
        big.append(module)
    boot_as(lab, phone, 0)
    cli.sweep(big[0], *SIMULATED)
    boot_as(lab, phone, 2000)
    cli.sweep(big[0], *SIMULATED)
    cli.sweep(big[1], *SIMULATED)
    cli("clean", *cli.devices)
    store = phone.root / "data/local/tmp/ireebench-work/store"
    assert [path.name.partition(".")[0] for path in store.iterdir()] == ["identity"]


def test_a_magisk_prompt_is_announced_and_waited_past(lab, cli):
    lab.add_phone(hazards.unanswered_magisk(plain_phone(), seconds=6), tools=STAND_IN)
    run = cli.sweep(*modules(), *SIMULATED, "--pin-cpu-freq")
    assert not run.result["pinned"]
    assert run.stderr.index("tap Grant") < run.stderr.index("Superuser tab")


# GPUs and tools


def test_a_gpu_that_no_table_knows_gets_a_portable_build_and_swiftshader_none(lab, cli):
    for driver in ("samsung", "powervr", "pastel"):
        lab.add_phone(hazards.with_vulkan(plain_phone(), driver, minor=3), tools=STAND_IN)
    rows = cli(MATMUL, *cli.devices, "--dry-run", "--json").json
    on_gpus = [(row["device"], row["target"]) for row in rows if "/gpu" in row["case"]]
    assert on_gpus == [("phone1", "vulkan"), ("phone2", "vulkan")]


@pytest.mark.parametrize(
    "message",
    [
        "no Vulkan physical device satisfies the Vulkan 1.3 baseline",
        "Vulkan physical device 0 does not satisfy the Vulkan 1.3 baseline",
        "Vulkan loader API version 1.1.0 is below requested 1.3.0",
    ],
)
def test_a_gpu_that_the_runtime_refuses_is_a_skip(lab, cli, message):
    refusal = f"case $* in *=vulkan*) echo 'device.c:1: UNAVAILABLE; {message}' >&2; exit 1;; esac"
    lab.add_phone(hazards.with_adreno(plain_phone()), tools=tools_with(refusal))
    (skipped,) = (each for each in cli.sweep(MATMUL, *SIMULATED).results if each["error"])
    assert (skipped["status"], skipped["error"]) == (
        "skipped",
        f"IREE cannot use this GPU: {message}",
    )


def test_a_tool_that_is_linked_for_large_pages_is_taken(lab, cli):
    Path("tools").mkdir()
    source = Path(hazards.__file__).with_name("stand_in.cc")
    linking = ["-Wl,-z,max-page-size=16384", "-o", "tools/iree-benchmark-module"]
    subprocess.run(["g++", source, *linking], check=True)
    lab.add_phone(hazards.with_pages(plain_phone()), tools=str(Path("tools").absolute()))
    assert cli.sweep(*modules(), *SIMULATED).result["status"] == "ok"


def test_a_phones_dd_cannot_drop_a_cache(lab):
    serial = lab.add_phone().entry["serial"]
    script = "dd if=/system/build.prop iflag=nocache count=0 2>&1; echo a | dd 2>/dev/null"
    assert lab.adb("-s", serial, "shell", script) == "dd: bad iflag=nocache\na\n"
