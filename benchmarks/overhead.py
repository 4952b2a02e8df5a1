"""The runner's own cost: twenty 500 ms cases on each device, so that the ideal is 10 s.

    python benchmarks/overhead.py [--devices 1 16 64 200] [--rounds 3] [--devlib-python PYTHON]

Needs root on Debian 12, like `ireebench demo`. Three quarters of the devices are phones. The floor
is bare asyncio. A first sweep starts with an empty cache and empty devices, and its floor pushes
the same files. A warm sweep pushes nothing, and nor does its floor. devlib runs once, and pushes,
under a Python that has it: `pip install devlib==1.3.4 'paramiko<4' setuptools`.
"""

import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from measure import (
    IREEBENCH,
    ONE_LAUNCH,
    Cost,
    argument_parser,
    measure,
    median_cost,
    private_state,
)

from ireebench_async.testbed import stand_in
from ireebench_async.testbed.devices import Testbed, enter_private_network

PEERS = Path(__file__).with_name("peers.py")
CASES = 20


class Workload:
    """The same cases on all of a lab's devices, run by ireebench or by a peer."""

    def __init__(self, lab: Testbed, work: Path) -> None:
        self._lab = lab
        self._work = work
        self._env = lab.env | private_state(work)
        self._modules = [
            stand_in.write_module(work / f"m{number}.vmfb", hold_ms=500, salt=number)
            for number in range(CASES)
        ]

    def with_ireebench(self, run_name: str, profile: str | None = None) -> Cost:
        python, *arguments = IREEBENCH
        if profile:
            arguments = ["-m", "cProfile", "-o", profile, *arguments]
        devices = ["--devices-file", self._lab.devices_file()]
        out = f"--out={self._work}/{run_name}"
        return measure([python, *arguments, *self._modules, *devices, *ONE_LAUNCH, out], self._env)

    def forget(self) -> None:
        """All that ireebench or a peer has left, here and on the devices."""
        shutil.rmtree(self._work / "cache", ignore_errors=True)
        for machine in self._lab.machines.values():
            for folder in ("data/local/tmp", "tmp", ".cache"):
                for path in machine.root.glob(f"{folder}/*"):
                    subprocess.run(["rm", "-rf", path], check=True)

    def with_peer(self, peer: str, python: str = sys.executable) -> Cost:
        tool = stand_in.TOOLS / "iree-benchmark-module"
        argv = [python, PEERS, peer, self._lab.devices_file(), tool, *self._modules]
        return measure(argv, self._env)


def grow(lab: Testbed, count: int) -> None:
    while len(lab.machines) < count:
        is_fourth = len(lab.machines) % 4 == 3
        add = lab.add_host if is_fourth else lab.add_phone
        add(tools=str(stand_in.TOOLS))


def compare(workload: Workload, count: int, rounds: int, devlib_python: str | None) -> None:
    costs = defaultdict(list)
    for turn in range(rounds):  # in turns, so that a change in the machine's speed hits all
        workload.forget()
        costs["first", "floor"].append(workload.with_peer("floor"))
        costs["first", "ireebench"].append(workload.with_ireebench(f"first-{count}-{turn}"))
        costs["warm", "floor"].append(workload.with_peer("warm-floor"))
        costs["warm", "ireebench"].append(workload.with_ireebench(f"warm-{count}-{turn}"))
    if devlib_python:
        try:
            costs["first", "devlib"].append(workload.with_peer("devlib", devlib_python))
        except RuntimeError as error:
            print(f"{count:4} devices  devlib failed: {str(error).splitlines()[-1]}", flush=True)
    for (sweep, name), own in sorted(costs.items(), key=lambda item: item[0][0]):
        cost = median_cost(own)
        ratio = cost.seconds / median_cost(costs[sweep, "floor"]).seconds
        machine = f"{cost.machine_seconds:6.2f} s CPU with the devices'"
        print(
            f"{count:4} devices  {sweep:5} {name:9} {cost}  {machine}  {ratio:5.2f} x", flush=True
        )


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--devices", type=int, nargs="+", default=[1, 16, 64, 200])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--devlib-python", metavar="PYTHON")
    parser.add_argument("--profile", metavar="FILE", help="also write a cProfile of one more sweep")
    options = parser.parse_args()
    enter_private_network()
    with Testbed() as lab, tempfile.TemporaryDirectory() as folder:
        workload = Workload(lab, Path(folder))
        for count in sorted(options.devices):
            grow(lab, count)
            compare(workload, count, options.rounds, options.devlib_python)
        if options.profile:
            workload.with_ireebench("p", profile=options.profile)


if __name__ == "__main__":
    main()
