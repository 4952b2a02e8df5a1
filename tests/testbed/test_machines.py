"""What other tests take for granted about the testbed."""

from pathlib import Path

import pytest

from ireebench_async.testbed.devices import Machine
from ireebench_async.testbed.phone import write
from tests.helpers import phone_with


def test_every_machine_has_an_address_of_its_own():
    addresses = [Machine("m", Path(), number).address for number in range(1, 1001)]
    assert len(set(addresses)) == 1000
    assert addresses[248:250] == ["10.77.1.250", "10.77.2.1"]


def test_a_write_replaces_a_link_and_spares_the_program_behind_it():
    Path("program").write_text("real")
    Path("command").symlink_to("program")
    write(Path("command"), "stand-in", 0o755)
    assert Path("program").read_text() == "real"
    assert Path("command").read_text() == "stand-in"


@pytest.mark.parametrize("glibc", [True, False])
def test_a_phones_own_commands_answer_as_androids_do(lab, glibc):
    phone = lab.add_phone(phone_with(glibc=glibc))

    def shell(command):
        return lab.adb("-s", phone.entry["serial"], "shell", command)

    assert shell("getprop ro.product.model") == "Lab Phone\n"
    assert "[ro.product.model]: [Lab Phone]\n" in shell("getprop")
    assert shell("input keyevent KEYCODE_SLEEP; dumpsys power") == "mWakefulness=Asleep\n"
    assert shell("taskset c0 echo pinned") == "pinned\n"
    for no_such_cores in ("0", "100"):
        reply = shell(f"taskset {no_such_cores} echo pinned 2>&1; echo $?")
        assert reply == "taskset: Invalid argument\n1\n"
    assert (phone.root / "data/taskset.log").read_text() == "c0\n"
