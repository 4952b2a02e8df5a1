import json
import re
import signal

import pytest

from ireebench_async.core.device import Device
from ireebench_async.core.events import Reporter
from ireebench_async.core.settings import Settings
from ireebench_async.device.probe import probe
from ireebench_async.device.session import hold
from ireebench_async.testbed.devices import wait_until
from ireebench_async.testbed.phone import PhoneImage, write
from ireebench_async.transport.connections import Connections
from tests.helpers import (
    CPUFREQ,
    SIMULATED,
    STAND_IN,
    assert_left_clean,
    clock_files,
    data,
    modules,
    phone_with,
    tools_with,
)

PIN = [*SIMULATED, "--pin-cpu-freq", "--pin-gpu-freq"]
MALI = "/sys/devices/platform/1c500000.mali"
DEVFREQ = "/sys/class/devfreq/fb000000.gpu"


def under(folder, texts):
    return {f"{folder}/{name}": text for name, text in texts.items()}


def seen_by_the_tool(phone):
    return (phone.root / "data/local/tmp/seen").read_text()


def is_pinned(phone):
    files = {path: text.strip() for path, text in clock_files(phone).items()}
    return any(
        files[path] == files.get(path.replace("_min_", "_max_"))
        for path in files
        if path.endswith("scaling_min_freq")
    )


def wearing(name, su):
    dump = json.loads(data(f"devices/{name}.json").read_text())
    return PhoneImage(dump["files"], dump["properties"], su=su)


STATUSES = {"success": 0, "failure": 1, "SIGINT": 130, "SIGTERM": 143, "SIGKILL": -9, "cable": 1}


@pytest.mark.parametrize("ending", STATUSES)
def test_real_phones_get_their_masks_and_their_clocks_back(lab, cli, ending):
    script = "while [ ! -e /data/go ]; do sleep 0.1; done"
    if ending == "failure":
        script += "; exit 1"
    tools = tools_with(script)
    phones = [
        lab.add_phone(wearing("pixel-8", su="aosp"), tools=tools),
        lab.add_phone(wearing("galaxy-s9-us", su="magisk"), tools=tools),
        lab.add_phone(wearing("galaxy-c9-pro", su="aosp"), tools=tools),
    ]
    masks = ["100", "f0", "b0"]
    before = [clock_files(phone) for phone in phones]
    run = cli.start(*modules(), *PIN, "--reconnect=1")
    for phone, mask in zip(phones, masks, strict=True):
        wait_until((phone.root / "data/taskset.log").read_text, "a launch")
        assert (phone.root / "data/taskset.log").read_text().split() == [mask]
        assert is_pinned(phone)
    assert (phones[1].root / "sys/class/kgsl/kgsl-3d0/min_pwrlevel").read_text() == "0\n"
    if ending.startswith("SIG"):
        run.process.send_signal(getattr(signal, ending))
    for phone in phones:
        phone.set_link(up=ending != "cable")
        if ending in ("success", "failure"):
            (phone.root / "data/go").touch()
    run.wait(STATUSES[ending])
    if ending in ("SIGKILL", "cable"):
        for phone in phones:
            phone.set_link(up=True)
            assert is_pinned(phone)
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
    controls = f"/{CPUFREQ}/policy6/scaling_max_freq {MALI}/[ps]* {DEVFREQ}/[gm]*"
    tools = tools_with(f"cat {controls} >/data/local/tmp/seen 2>/dev/null")
    with_mali = lab.add_phone(phone_with(under(MALI, mali)), tools=tools)
    with_devfreq = lab.add_phone(phone_with(under(DEVFREQ, devfreq)), tools=tools)
    before = clock_files(with_devfreq)
    run = cli.sweep(*modules(), *PIN, "--clock=sustainable")
    assert seen_by_the_tool(with_mali).split() == ["1401000", "always_on", "572", "572"]
    assert seen_by_the_tool(with_devfreq).split() == ["1401000", "performance", "600", "600"]
    assert [result["pinned"] for result in run.results] == [True, True]
    assert (with_mali.root / MALI[1:] / "power_policy").read_text() == "coarse_demand\n"
    assert clock_files(with_devfreq) == before


def test_what_does_not_hold_is_never_labelled_pinned(lab, cli):
    lab.add_phone(phone_with(su=None), tools=STAND_IN)
    su_that_writes_nothing = 'echo 0; case $* in *grep*) eval "$4" 2>/dev/null;; esac; true'
    lab.add_phone(phone_with(su=None, scripts={"su": su_that_writes_nothing}), tools=STAND_IN)
    slow = lab.add_phone(tools=STAND_IN)
    (slow.root / CPUFREQ / "policy6/cpuinfo_cur_freq").write_text("1800000\n")
    run = cli.sweep(*modules(), *SIMULATED, "--pin-cpu-freq")
    assert [result["pinned"] for result in run.results] == [False] * 3
    assert "no root" in run.stderr
    assert "reads 'sched_pixel' after writing 'performance'" in run.stderr
    assert "runs at 1800000 kHz" in run.stderr


def test_the_per_cpu_layout_through_sudo_on_a_host(lab, cli, needs):
    needs("sudo")
    sysfs = lab.root / "cpu"
    write(sysfs / "online", "0\n")
    write(sysfs / "cpu0/cpufreq/scaling_governor", "powersave\n")
    write(sysfs / "cpu0/cpufreq/cpuinfo_max_freq", "9\n")
    write(sysfs / "cpu0/cpufreq/scaling_max_freq", "7\n")
    (lab.root / "sudoers").write_text("Defaults !fqdn, !pam_acct_mgmt\nlab ALL=NOPASSWD: ALL\n")
    mounts = (
        f"mount --bind {sysfs} /sys/devices/system/cpu; "
        f"mount --bind {lab.root}/sudoers /etc/sudoers"
    )
    host = lab.add_host(
        mounts=mounts,
        tools=tools_with("cat /sys/devices/system/cpu/cpu0/cpufreq/scaling_governor >~/seen"),
    )
    assert cli.sweep(*modules(), *SIMULATED, "--pin-cpu-freq").result["pinned"]
    assert (host.root / "seen").read_text() == "performance\n"
    assert (sysfs / "cpu0/cpufreq/scaling_governor").read_text() == "powersave\n"
    assert (sysfs / "cpu0/cpufreq/scaling_max_freq").read_text() == "7\n"  # someone's setting


async def test_adb_root_is_switched_once_and_switched_back(lab, monkeypatch):
    """Debian's adbd cannot restart as root, so it is rebooted under another user instead."""
    phone = lab.add_phone(phone_with(properties={"ro.debuggable": "1"}, su=None))
    device = Device(name="p", **phone.entry)
    switches = []

    async def restart(*, as_root):
        switches.append(as_root)
        user = "0:0" if as_root else "2000:2000"
        phone.boot = re.sub(r"--userspec=\S+", f"--userspec={user}", phone.boot)
        phone.reboot()
        return True

    async with Connections() as connections:
        transport = connections.transport(device)
        await transport.connect()
        assert not await transport.restart_adbd(as_root=False)
        monkeypatch.setattr(transport, "restart_adbd", restart)
        profile = await probe(transport)
        report = Reporter([].append)
        async with hold(
            transport, device, profile, Settings(pin_cpu="top"), report, blob=None, purpose="test"
        ) as session:
            assert (await session.changes.root()).name == "already root"
    assert switches == [True, False]


def test_the_screen_is_off_while_measuring_and_comes_back(lab, cli):
    phone = lab.add_phone(tools=tools_with("dumpsys power >/data/local/tmp/seen"))
    (phone.root / "data/dumpsys/power").write_text("mWakefulness=Awake\n")
    cli.sweep(*modules(), *SIMULATED)
    assert "Asleep" in seen_by_the_tool(phone)
    assert "Awake" in (phone.root / "data/dumpsys/power").read_text()
