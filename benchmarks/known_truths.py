"""Testbed devices whose load, tail, throttling and power are known."""

import json
import os
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from ireebench_async.testbed import hazards
from ireebench_async.testbed.phone import plain_phone, write

# By the tool's phase. All but the calls' are far off, so that counting any of them would show.
WATTS = {"idle": 1.0, "loading": 12.0, "warming": 9.0, "calling": 4.0, "ending": 12.0}
CAP = 0.5
RAILS = "sys/bus/iio/devices/iio:device0/energy_value"
RAPL = "sys/class/powercap/intel-rapl:"
BATTERY = "sys/class/power_supply/battery"
INA3221 = "sys/class/hwmon/hwmon3"
_POLICY = "sys/devices/system/cpu/cpufreq/policy6"
_RAPL_RANGE = 5_000_000  # microjoules, so that it wraps in every sample
_NVIDIA_SMI = """#!/bin/sh
case $* in
-L) echo "GPU 0: NVIDIA H100 (UUID: GPU-a0)";;
*index,name*) printf 'index, name, compute_cap\\n0, NVIDIA H100, 9.0\\n';;
*power.draw.instant*) echo "index, power.draw.instant [W]"; echo "0, $(cat /sys/class/watts) W";;
esac
"""
_ACKNOWLEDGING_INIT = {
    "setprop": 'echo "$1 $2" >>/data/cmd.log',
    "getprop": f'[ "$1" != perf.drop_caches ] || exec echo 0\n{hazards.COMMANDS["getprop"]}',
}


def paced_tools(folder, **habits):
    """The times among its habits are in seconds."""
    folder = Path(folder).absolute()
    source = Path(__file__).with_name("paced_tool.py")
    write(folder / "iree-benchmark-module", source.read_bytes(), 0o755)
    write(folder / "habits.json", json.dumps(habits))
    return str(folder)


def rails(watts, joules, seconds):
    milliseconds = round(seconds * 1e3)
    shares = {"S2M_VDD_CPUCL2": 0.75, "S1M_VDD_MIF": 0.25, "VSYS_PWR_DISPLAY": 3}
    lines = [
        f"CH{channel}(T={milliseconds})[{name}], {2**33 + round(joules * share * 1e6)}"
        for channel, (name, share) in enumerate(shares.items())
    ]
    return {RAILS: "\n".join([f"t={milliseconds}", *lines])}


def rapl(watts, joules, seconds):
    zones = {
        "0": ("package-0", 0.75),
        "0:0": ("core", 0.5),
        "0:1": ("dram", 0.25),
        "1": ("psys", 2),
    }
    files = {}
    for zone, (name, share) in zones.items():
        files[f"{RAPL}{zone}/name"] = name
        files[f"{RAPL}{zone}/max_energy_range_uj"] = _RAPL_RANGE
        files[f"{RAPL}{zone}/energy_uj"] = round(joules * share * 1e6) % _RAPL_RANGE
    return files


def battery(watts, joules, seconds):
    readings = {
        "status": "Discharging",
        "voltage_now": 4_000_000,
        "current_now": -round(watts / 4e-6),
    }
    return {f"{BATTERY}/{name}": value for name, value in readings.items()}


def jetson(watts, joules, seconds):
    files = {f"{INA3221}/name": "ina3221"}
    for channel, (label, share) in enumerate({"VDD_IN": 1, "VDD_SOC": 0.3}.items(), 1):
        files[f"{INA3221}/in{channel}_label"] = label
        files[f"{INA3221}/in{channel}_input"] = 5000
        files[f"{INA3221}/curr{channel}_input"] = round(watts * share * 200)
    return files


def card(watts, joules, seconds):
    return {"sys/class/watts": watts}


class Hardware:
    """Keeps a device's files in step with what its tool is doing."""

    def __init__(self, root, phase_file, source=None, throttles_after=None, mode=0o644):
        self._root = root
        self._phase_file = phase_file
        self._source = source
        self._throttles_after = throttles_after
        self._mode = mode
        self._phase = "idle"
        self._joules = 0.0
        self._written = {}
        self._last = self._phase_began = time.monotonic()
        self.tick()

    def tick(self):
        now = time.monotonic()
        self._joules += WATTS[self._phase] * (now - self._last)
        self._last = now
        with suppress(OSError):
            phase = self._phase_file.read_text() or self._phase
            if phase != self._phase:
                self._phase_began = now
            self._phase = phase
        files = self._source(WATTS[self._phase], self._joules, now) if self._source else {}
        if self._throttles_after:
            is_hot = self._phase == "calling" and now - self._phase_began > self._throttles_after
            top = int((self._root / _POLICY / "cpuinfo_max_freq").read_text())
            files[f"{_POLICY}/scaling_max_freq"] = round(top * CAP) if is_hot else top
            files["sys/class/thermal/thermal_zone0/temp"] = 48_000 if is_hot else 31_000
        for path, value in files.items() - self._written.items():
            partial = self._root / f"{path}.new"
            write(partial, f"{value}\n", self._mode)
            os.replace(partial, self._root / path)
        self._written = files


@contextmanager
def ticking(hardware):
    stopped = threading.Event()

    def run():
        while not stopped.wait(0.02):
            for each in hardware:
                each.tick()

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def add_phone(lab, tools, source=None, *, image=None, root_only=False, throttles_after=None):
    phone = lab.add_phone(image, tools=tools)
    mode = 0o400 if root_only else 0o644
    return Hardware(phone.root, phone.root / "data/local/tmp/phase", source, throttles_after, mode)


def add_host(lab, tools, source):
    root = lab.root / f"sysfs{len(lab.machines)}"
    (root / "sys/class").mkdir(parents=True)
    host = lab.add_host(
        tools=tools,
        mounts=f"mount --bind {root}/sys/class /sys/class",
        env={"PATH": "/home/lab/bin:/usr/bin:/bin"},
    )
    if source is card:
        write(host.root / "bin/nvidia-smi", _NVIDIA_SMI, 0o755)
    return Hardware(root, host.root / "tmp/phase", source)


def with_init(image=None):
    """A phone from Android 12 on, whose init says that it has dropped the page cache."""
    image = image or plain_phone()
    return replace(image, scripts={**image.scripts, **_ACKNOWLEDGING_INIT})


def matrix_products(path, *, at_load, in_a_call, size=256):
    """A program that does so many equal products in its initializer, and so many in each call."""
    kind = f"tensor<{size}x{size}xf32>"

    def products(count):
        lines = [f"%zero = arith.constant dense<0.0> : {kind}"]
        for n in range(count):
            operands = f"ins(%x{n}, %x0 : {kind}, {kind}) outs(%zero : {kind})"
            lines.append(f"%x{n + 1} = linalg.matmul {operands} -> {kind}")
        return "\n".join(lines)

    path = Path(path).absolute()
    path.write_text(f"""
util.global private mutable @weights : {kind}
util.initializer {{
  %constant = arith.constant dense<{1 / size}> : {kind}
  %x0 = util.optimization_barrier %constant : {kind}
  {products(at_load)}
  util.global.store %x{at_load}, @weights : {kind}
  util.return
}}
func.func @main() -> {kind} {{
  %weights = util.global.load @weights : {kind}
  %x0 = util.optimization_barrier %weights : {kind}
  {products(in_a_call)}
  return %x{in_a_call} : {kind}
}}
""")
    return path


def keeps_memory(path, megabytes):
    """A program that fills this much at its load, and does the same little in each call."""
    kind = f"tensor<{megabytes * 250_000}xf32>"
    path = Path(path).absolute()
    path.write_text(f"""
util.global private mutable @kept : {kind}
util.initializer {{
  %constant = arith.constant 1.0 : f32
  %one = util.optimization_barrier %constant : f32
  %empty = tensor.empty() : {kind}
  %filled = linalg.fill ins(%one : f32) outs(%empty : {kind}) -> {kind}
  util.global.store %filled, @kept : {kind}
  util.return
}}
func.func @main(%x: tensor<4096xf32>) -> tensor<4096xf32> {{
  %loaded = util.global.load @kept : {kind}
  %kept = util.optimization_barrier %loaded : {kind}
  %part = tensor.extract_slice %kept[0] [4096] [1] : {kind} to tensor<4096xf32>
  %sum = arith.addf %x, %part : tensor<4096xf32>
  return %sum : tensor<4096xf32>
}}
""")
    return path
