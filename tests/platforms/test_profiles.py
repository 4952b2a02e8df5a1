from pathlib import Path

from ireebench_async.core.device import Device
from ireebench_async.core.hardware import Cluster
from ireebench_async.device.probe import parse_probe
from ireebench_async.device.store import work_folder
from ireebench_async.platforms.table import PLATFORMS
from tests import samples


def sample(name):
    return Path(__file__).with_name("samples").joinpath(f"{name}.txt").read_bytes()


def test_a_phone_is_described_by_its_properties():
    profile = parse_probe(sample("android"))
    assert (profile.model, profile.os_build) == ("Sample Phone", "Android 14")
    assert profile.abis == ("aarch64", "arm")
    assert profile.cpu.features == ("asimd", "asimddp", "fp")
    assert (profile.uid, profile.memory_meter) == (2000, "toybox")
    assert "persist.sys.timezone" not in profile.properties


def test_only_a_host_is_narrowed_to_its_allowed_cpus():
    assert parse_probe(sample("linux")).cpu.online == (0, 1)
    assert parse_probe(sample("android")).cpu.online == (0, 1, 2)


def test_a_host_is_described_by_its_cpu_and_its_distribution():
    profile = parse_probe(sample("linux"))
    assert profile.model == "Sample Xeon"
    assert profile.os_build == "Debian GNU/Linux 12 (bookworm), kernel 6.1.0-18-amd64"
    assert profile.memory_bytes == 16_000_000 * 1024
    assert (profile.python, profile.memory_meter) == ("3.11", "gnu")


def test_a_variable_that_is_empty_is_kept_and_one_that_is_not_set_is_left_out():
    properties = parse_probe(sample("linux")).properties
    assert properties["CUDA_VISIBLE_DEVICES"] == ""
    assert "HIP_VISIBLE_DEVICES" not in properties


def test_a_mac_has_performance_levels_and_cannot_pin():
    profile = parse_probe(sample("macos").replace(b"\n", b"\r\n"))
    assert profile.cpu.arch == "aarch64"
    assert profile.cpu.clusters == (
        Cluster(tuple(range(2, 10)), "Performance"),
        Cluster((0, 1), "Efficiency"),
    )
    assert profile.cpu.features == ("asimddp",)
    assert not profile.can_pin


def test_an_unknown_system_is_taken_for_linux():
    profile = parse_probe(b"@@ireebench uname\nFreeBSD box 14.0 amd64\n")
    assert (profile.platform, profile.os_build) == ("linux", "FreeBSD, kernel 14.0")


def test_the_work_folder_is_the_platforms_unless_the_device_names_one():
    def folder(platform, **fields):
        return work_folder(
            Device(name="d", transport="ssh", **fields), parse_probe(sample(platform))
        )

    assert folder("android") == "/data/local/tmp/ireebench-work"
    assert folder("linux") == "/home/lab/.cache/ireebench/gpu7/ireebench-work"
    assert folder("linux", workdir="~") == "/home/lab/ireebench-work"
    assert folder("linux", workdir="~/w") == "/home/lab/w/ireebench-work"
    assert folder("linux", workdir="/w") == "/w/ireebench-work"


def test_a_mouses_battery_is_not_the_hosts():
    files = {
        "/sys/class/power_supply/mouse/type": "Battery",
        "/sys/class/power_supply/mouse/scope": "Device",
        "/sys/class/power_supply/BAT0/type": "Battery",
    }
    battery = PLATFORMS["linux"].battery_file(samples.profile(files=files))
    assert battery == "/sys/class/power_supply/BAT0/capacity"
