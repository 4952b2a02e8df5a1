"""`doctor`, which proves, and its dumps."""

import json
from pathlib import Path

import pytest

from ireebench_async.core.errors import UsageError
from ireebench_async.testbed import hazards
from ireebench_async.testbed.dumps import phone_from
from ireebench_async.testbed.phone import plain_phone, write
from tests.helpers import NVIDIA_SMI, STAND_IN, data, modules, phone_with

RAILS = "/sys/bus/iio/devices/iio:device0/energy_value"
ONLINE = {"/sys/devices/system/cpu/online": "0-1"}


def findings(run, check):
    return [(each["status"], each["detail"]) for each in run.json if each["check"] == check]


def test_a_module_runs_on_each_cluster_and_one_that_stays_paused_is_a_problem(lab, cli):
    lab.add_phone(hazards.pausing_cores(phone_with(su=None), hazards.FOR_EVER))
    big, mid, little = findings(cli("doctor", *cli.devices, "--json", status=1), "cpu")
    assert big[0] == "problem"
    assert "is paused" in big[1]
    for (status, detail), cpus in ((mid, "4-5"), (little, "0-3")):
        assert status == "ok"
        assert detail.startswith(f"CPU {cpus}: a tiny module ran in")
        assert detail.endswith("gave the right answer")


def test_a_gpu_that_is_listed_and_cannot_be_opened_is_a_problem(lab, cli):
    host = lab.add_host(env={"PATH": "/home/lab/bin:/usr/bin:/bin", "CUDA_VISIBLE_DEVICES": "0"})
    write(host.root / "bin/nvidia-smi", NVIDIA_SMI, 0o755)
    status, detail = findings(cli("doctor", *cli.devices, "--json", status=1), "gpu")[0]
    assert status == "problem"
    assert "CUDA driver library" in detail


def test_a_gpu_that_works_gives_the_right_answer(lab, cli, needs):
    needs("/usr/share/vulkan/icd.d/lvp_icd.x86_64.json")
    lab.add_host(software_vulkan=True)
    ((status, detail),) = findings(cli("doctor", *cli.devices, "--json"), "gpu")
    assert status == "ok"
    assert detail.endswith("gave the right answer")


def test_it_says_which_sensors_caps_and_counters_can_be_read(lab, cli):
    files = {
        RAILS: "t=1\nCH0(T=1)[CPUCL0], 5\n",
        "/sys/class/power_supply/battery/current_now": "-1",
    }
    lab.add_phone(hazards.capped(phone_with(files, root_only=(RAILS,))), tools=STAND_IN)
    lab.add_phone(phone_with(files, root_only=(RAILS,), su=None), tools=STAND_IN)
    run = cli("doctor", *cli.devices, "--json")
    assert findings(run, "heat")[0] == ("ok", "31 C in cpu; no thermal status that can be trusted")
    capped, free = findings(run, "caps")
    assert capped[0] == "warning"
    assert capped[1].startswith("CPU 6-7 capped at 64%")
    assert free == ("ok", "none on CPU 0-3, CPU 4-5 and CPU 6-7")
    assert [detail for _, detail in findings(run, "energy")] == [
        "power rails can be read through root",
        "only root may read its power rails. To allow that, use a userdebug build, or grant the "
        "shell root in Magisk; nothing shows that its battery is off the charger",
    ]


def test_a_dump_names_nobody_and_boots_as_the_same_phone(lab, cli):
    services = {
        "/data/dumpsys/battery": "  level: 55\n  scale: 100\n  battery QR: SN9988776655\n",
        "/data/dumpsys/thermalservice": "Thermal Status: 0\nHAL Ready: true\n",
    }
    properties = {
        "ro.build.fingerprint": "lab/lab/lab:14/X/eng.someone.20260101:userdebug",
        "ro.product.serial": "SN1122334455",
    }
    image = hazards.thermal_zones(hazards.capped(phone_with(services, properties, su="magisk")))
    image = hazards.hidden_clocks(hazards.with_vulkan(hazards.with_adreno(image), "adreno", 1))
    phone = lab.add_phone(image, tools=STAND_IN)
    serial = lab.adb("-s", phone.entry["serial"], "shell", "getprop ro.serialno").strip()
    cli("doctor", *cli.devices, "--dump", "first.json")
    text = Path("first.json").read_text()
    boot_id = Path(f"{phone.root}.boot_id").read_text().strip()
    for private in (serial, phone.address, phone.name, boot_id, "someone", "SN99", "SN11"):
        assert private not in text

    lab.add_phone(phone_from(Path("first.json")), tools=STAND_IN)
    cli("doctor", *cli.devices, "--device=phone2", "--dump", "second.json")
    assert json.loads(Path("second.json").read_text()) == json.loads(text)
    run = cli.sweep(*modules(), "--launches=1", "--no-verify", "--settle-timeout=0")
    real, booted = ((each["conditions"], each["launches"][0]["after"]) for each in run.results)
    assert real == booted
    assert (real[0]["cap"], real[1]["battery"]) == ("CPU 6-7 capped at 64%", 55)


def test_a_dump_is_of_one_device_and_a_hosts_has_no_name_or_uuid(lab, cli):
    host = lab.add_host(tools=STAND_IN, env={"PATH": "/home/lab/bin:/usr/bin:/bin"})
    write(host.root / "bin/nvidia-smi", NVIDIA_SMI, 0o755)
    lab.add_phone(plain_phone())
    assert "--device host1" in cli("doctor", *cli.devices, "--dump=d.json", status=2).stderr
    cli("doctor", *cli.devices, "--device=host1", "--dump=d.json")
    text = Path("d.json").read_text()
    assert "NVIDIA H100" in text
    assert not [word for word in ("GPU-a", "host1", host.address, "/home/lab") if word in text]
    with pytest.raises(UsageError, match="only phones can be booted"):
        phone_from(Path("d.json"))


def test_the_dumps_of_other_projects_boot_too():
    assert phone_from(data("devices/pixel-8.json")).properties["ro.product.model"] == "Pixel 8"


@pytest.mark.parametrize(
    ("dump", "complaint"),
    [
        ({"files": {"/sys/../../etc/x": ""}, "properties": {}}, "is no file of a phone's"),
        ({"files": {"/sys/a": "", "/sys/a/b": ""}, "properties": {}}, "is no file of a phone's"),
        ({"files": {}, "properties": {}}, "lists no CPUs"),
        ({"files": ONLINE}, "not a file of `ireebench doctor --dump`"),
        ({"format": 2, "all": "new"}, "has format 2"),
    ],
)
def test_a_bad_dump_is_refused(dump, complaint):
    Path("d.json").write_text(json.dumps(dump))
    with pytest.raises(UsageError, match=complaint):
        phone_from(Path("d.json"))


def test_a_dump_cannot_bring_programs_or_further_properties():
    dump = {"files": ONLINE | {"/system/bin/sh": "x"}, "properties": {"a": "1\nb=2", "c": "3"}}
    Path("d.json").write_text(json.dumps(dump))
    image = phone_from(Path("d.json"))
    assert "/system/bin/sh" not in image.files
    assert image.properties == {"c": "3"}
