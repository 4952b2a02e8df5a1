"""Each study against a known truth. Exits 1 if one is more than a tenth off.

python benchmarks/truths.py        (as root, for the testbed)
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import known_truths as known
from measure import IREEBENCH, private_state

from ireebench_async.suite.suite import BUILTIN
from ireebench_async.testbed import stand_in
from ireebench_async.testbed.devices import Testbed, enter_private_network

TOLERANCE = 0.1
CALL = 0.002
PRODUCTS = 100
SUSTAIN = 30
THROTTLES_AFTER = 12


def run(*arguments):
    command = [*IREEBENCH, "run", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)


def on_testbed(lab, hardware, *arguments):
    os.environ.update(lab.env)
    with known.ticking(hardware):
        return run("--devices-file", lab.devices_file(), "--no-verify", *arguments)


def median(result, metric):
    return result["metrics"][metric]["median"]


def load():
    """Real IREE. The initializer does the same work as one call, whose time is then the truth."""
    heavy = known.matrix_products("heavy.mlir", at_load=PRODUCTS, in_a_call=PRODUCTS)
    light = known.matrix_products("light.mlir", at_load=0, in_a_call=PRODUCTS)
    flags = ["--driver=local-sync", "--compile-flag=--iree-opt-const-eval=false", "--no-verify"]
    results = {each["model"]: each for each in run(heavy, light, "--metric=load", *flags)}
    work = median(results["heavy"], "latency_ns")
    added = median(results["heavy"], "load_ns") - median(results["light"], "load_ns")
    yield "load: what the initializer adds, ms", added / 1e6, work / 1e6


def tail(module):
    with Testbed() as lab:
        tools = known.paced_tools("tail", call=CALL, first_call=0.05, slow_every=33, slow_call=0.02)
        hardware = known.add_phone(lab, tools)
        (result,) = on_testbed(lab, [hardware], module, "--metric=tail", "--metric=load")
    yield "first call, ms", median(result, "first_call_ns") / 1e6, 50
    yield "tail, 3% slow: p90, ms", median(result, "p90_ns") / 1e6, CALL * 1e3
    yield "tail, 3% slow: p99, ms", median(result, "p99_ns") / 1e6, 20


def sustained(module):
    with Testbed() as lab:
        tools = known.paced_tools("sustained", call=CALL, load=0.5)
        hardware = known.add_phone(lab, tools, throttles_after=THROTTLES_AFTER)
        (result,) = on_testbed(
            lab, [hardware], module, "--metric=sustained", f"--sustain={SUSTAIN}"
        )
    began = result["studies"]["sustained"]["details"]["throttled_after_s"]
    yield "sustained: throttling began, s", began, THROTTLES_AFTER
    yield "sustained: latency, ms", median(result, "sustained_ns") / 1e6, CALL * 1e3 / known.CAP


def energy(module):
    with Testbed() as lab:
        tools = known.paced_tools("energy", call=CALL, load=0.5, ending=0.3)
        hardware = [
            known.add_phone(lab, tools, known.rails, root_only=True),
            known.add_phone(lab, tools, known.battery),
            known.add_host(lab, tools, known.rapl),
            known.add_host(lab, tools, known.jetson),
        ]
        results = on_testbed(lab, hardware, module, "--metric=energy")
    with Testbed() as lab:
        hardware = [known.add_host(lab, tools, known.card)]
        on_card = [BUILTIN / "matmul.mlir", "--driver=cuda", "--metric=energy"]
        results += on_testbed(lab, hardware, *on_card)
    for result in results:
        source = result["studies"]["energy"]["details"]["source"]
        watts = known.WATTS["calling"]
        yield f"{source}: power, W", median(result, "power_w"), watts
        yield f"{source}: one call, mJ", median(result, "energy_j") * 1e3, watts * CALL * 1e3
        yield f"{source}: idle, W", median(result, "idle_power_w"), known.WATTS["idle"]


def main() -> int:
    enter_private_network()
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(private_state(Path(folder)))
        module = stand_in.write_module(Path("m.vmfb").absolute())
        print(f"{'':40} {'measured':>9} {'truth':>9} {'error':>7}")
        for checks in (load(), tail(module), sustained(module), energy(module)):
            for name, measured, truth in checks:
                error = measured / truth - 1
                worst = max(worst, abs(error))
                print(f"{name:40} {measured:9.3f} {truth:9.3f} {error:+7.1%}", flush=True)
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
