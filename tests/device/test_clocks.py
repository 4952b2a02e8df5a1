import json
import signal

import pytest

from ireebench_async.device.changes import Undo
from ireebench_async.testbed.devices import wait_until
from ireebench_async.testbed.phone import PhoneImage
from tests.helpers import (
    CPUFREQ,
    SIMULATED,
    STAND_IN,
    assert_left_clean,
    clock_files,
    data,
    governors,
    modules,
    phone_with,
    tools_with,
)

PIN = [*SIMULATED, "--pin-cpu-freq", "--pin-gpu-freq"]
MALI = "/sys/devices/platform/1c500000.mali"
DEVFREQ = "/sys/class/devfreq/fb000000.gpu"


def wearing(name, su):
    dump = json.loads(data(f"devices/{name}.json").read_text())
    return PhoneImage(dump["files"], dump["properties"], su=su)


@pytest.mark.parametrize("ending", ["success", "failure", "SIGINT", "SIGTERM", "SIGKILL", "cable"])
def test_real_phones_get_their_masks_and_their_clocks_back(lab, cli, ending):
    script = "while [ ! -e /data/go ]; do sleep 0.1; done" + "; exit 1" * (ending == "failure")
    masks = {"pixel-8": "100", "galaxy-s9-us": "f0", "galaxy-c9-pro": "b0"}
    phones = [
        lab.add_phone(wearing(n, su), tools=tools_with(script))
        for n, su in zip(masks, ["aosp", "magisk", "aosp"], strict=True)
    ]
    before = [clock_files(phone) for phone in phones]
    run = cli.start(*modules(), *PIN, "--reconnect=1")
    for phone, mask in zip(phones, masks.values(), strict=True):
        wait_until((phone.root / "data/taskset.log").read_text, "a launch")
        assert (phone.root / "data/taskset.log").read_text().split() == [mask]
        assert "performance" in governors(phone)
    assert (phones[1].root / "sys/class/kgsl/kgsl-3d0/min_pwrlevel").read_text() == "0\n"
    if ending.startswith("SIG"):
        run.process.send_signal(getattr(signal, ending))
    for phone in phones:
        phone.set_link(up=ending != "cable")
        if ending in ("success", "failure"):
            (phone.root / "data/go").touch()
    run.wait({"success": 0, "SIGINT": 130, "SIGTERM": 143, "SIGKILL": -9}.get(ending, 1))
    if ending in ("SIGKILL", "cable"):
        for phone in phones:
            phone.set_link(up=True)
            assert "performance" in governors(phone)
            (phone.root / "data/go").touch()
        cli.sweep(*modules(), *SIMULATED)
    assert [clock_files(phone) for phone in phones] == before
    assert_left_clean(lab)


def test_a_sustainable_clock_on_the_cpu_mali_and_devfreq(lab, cli):
    mali = {
        "power_policy": "[coarse_demand] always_on",
        "scaling_max_freq": "848",
        "scaling_min_freq": "151",
        "available_frequencies": "848 572 151",
    }
    devfreq = {
        "governor": "simple_ondemand",
        "min_freq": "300",
        "max_freq": "1000",
        "available_frequencies": "300 600 1000",
    }
    tools = tools_with(
        f"cat /{CPUFREQ}/policy6/scaling_max_freq {MALI}/[ps]* {DEVFREQ}/[gm]* >/data/local/tmp/seen 2>/dev/null"
    )
    phones = [
        lab.add_phone(phone_with({f"{root}/{k}": v for k, v in nodes.items()}), tools=tools)
        for root, nodes in ((MALI, mali), (DEVFREQ, devfreq))
    ]
    before = clock_files(phones[1])
    run = cli.sweep(*modules(), *PIN, "--clock=sustainable")
    assert [(phone.root / "data/local/tmp/seen").read_text().split() for phone in phones] == [
        ["1401000", "always_on", "572", "572"],
        ["1401000", "performance", "600", "600"],
    ]
    assert [result["pinned"] for result in run.results] == [True, True]
    assert (phones[0].root / MALI[1:] / "power_policy").read_text() == "coarse_demand\n"
    assert clock_files(phones[1]) == before


def test_what_does_not_hold_is_never_labelled_pinned(lab, cli):
    lab.add_phone(phone_with(su=None), tools=STAND_IN)
    lab.add_phone(
        phone_with(
            su=None, scripts={"su": 'echo 0; case $* in *grep*) eval "$4" 2>/dev/null;; esac; true'}
        ),
        tools=STAND_IN,
    )
    (lab.add_phone(tools=STAND_IN).root / CPUFREQ / "policy6/cpuinfo_cur_freq").write_text(
        "1800000\n"
    )
    run = cli.sweep(*modules(), *SIMULATED, "--pin-cpu-freq")
    assert [result["pinned"] for result in run.results] == [False] * 3
    for complaint in (
        "no root",
        "reads 'sched_pixel' after writing 'performance'",
        "runs at 1800000 kHz",
    ):
        assert complaint in run.stderr


def test_the_per_cpu_layout_through_sudo_on_a_host(lab, cli, needs):
    needs("sudo")
    sysfs = lab.root / "cpu"
    for name, value in {
        "online": "0",
        "cpu0/cpufreq/scaling_governor": "powersave",
        "cpu0/cpufreq/cpuinfo_max_freq": "9",
    }.items():
        (sysfs / name).parent.mkdir(parents=True, exist_ok=True)
        (sysfs / name).write_text(value + "\n")
    (lab.root / "sudoers").write_text("Defaults !fqdn, !pam_acct_mgmt\nlab ALL=NOPASSWD: ALL\n")
    mounts = f"mount --bind {sysfs} /sys/devices/system/cpu; mount --bind {lab.root}/sudoers /etc/sudoers"
    host = lab.add_host(
        mounts=mounts,
        tools=tools_with("cat /sys/devices/system/cpu/cpu0/cpufreq/scaling_governor >~/seen"),
    )
    assert cli.sweep(*modules(), *SIMULATED, "--pin-cpu-freq").result["pinned"]
    assert (host.root / "seen").read_text() == "performance\n"
    assert (sysfs / "cpu0/cpufreq/scaling_governor").read_text() == "powersave\n"


async def test_adb_root_is_switched_once_and_switched_back(lab, monkeypatch):
    """Debian's adbd cannot restart as root, so the restart is played by rebooting it under another user."""
    from ireebench_async.core.device import Device
    from ireebench_async.core.events import Reporter
    from ireebench_async.core.settings import Settings
    from ireebench_async.device.probe import probe
    from ireebench_async.device.session import hold
    from ireebench_async.transport.connections import Connections

    phone, switches = lab.add_phone(phone_with(properties={"ro.debuggable": "1"}, su=None)), []

    async def restart(*, as_root):
        switches.append(as_root)
        users = ("--userspec=2000:2000", "--userspec=0:0")
        phone.boot = phone.boot.replace(*(users if as_root else users[::-1]))
        phone.reboot()
        return True

    async with Connections() as connections:
        transport = connections.transport(device := Device(name="p", **phone.entry))
        await transport.connect()
        assert not await transport.restart_adbd(as_root=False)
        monkeypatch.setattr(transport, "restart_adbd", restart)
        profile, report = await probe(transport), Reporter(lambda _: None)
        async with hold(
            transport, device, profile, Settings(pin_cpu="top"), report, blob=None, purpose="test"
        ) as session:
            assert (await session.changes.root()).name == "already root"
    assert switches == [True, False]


def test_the_screen_is_off_while_measuring_and_comes_back(lab, cli):
    phone = lab.add_phone(tools=tools_with("dumpsys power >/data/local/tmp/seen"))
    (phone.root / "data/dumpsys/power").write_text("mWakefulness=Awake\n")
    cli.sweep(*modules(), *SIMULATED)
    assert "Asleep" in (phone.root / "data/local/tmp/seen").read_text()
    assert "Awake" in (phone.root / "data/dumpsys/power").read_text()


@pytest.mark.parametrize(
    ("subject", "value"),
    [
        ("/etc/passwd", "x"),
        ("/sys/class/../../etc/governor", "x"),
        (f"/{CPUFREQ}/policy0/scaling_governor", "x; id"),
    ],
)
def test_an_undo_record_can_name_only_clock_controls(subject, value):
    assert Undo("file", f"/{CPUFREQ}/policy0/scaling_governor", "sched_pixel").is_valid
    assert not Undo("file", subject, value).is_valid
