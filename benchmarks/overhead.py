"""The runner's own cost: twenty 500 ms cases on each device, so that the ideal is 10 s. Three quarters are phones.

    python benchmarks/overhead.py [--devices 1 16 64 200] [--rounds 3] [--devlib-python PYTHON]

Needs root on Debian 12, like `ireebench demo`. The floor is bare asyncio that only pushes and launches.
devlib runs once, under a Python that has it: `pip install devlib==1.3.4 'paramiko<4' setuptools`.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from measure import IREEBENCH, measure, median_cost

from ireebench_async.testbed import stand_in
from ireebench_async.testbed.devices import Testbed, enter_private_network

PEERS = Path(__file__).with_name("peers.py")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--devices", type=int, nargs="+", default=[1, 16, 64, 200])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--devlib-python", metavar="PYTHON")
    parser.add_argument("--profile", metavar="FILE", help="also write a cProfile of one more sweep")
    options = parser.parse_args()
    enter_private_network()
    with Testbed() as lab, tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        modules = [
            stand_in.write_module(work / f"m{n}.vmfb", hold_ms=500, salt=n) for n in range(20)
        ]
        env = lab.env | {
            "IREEBENCH_CACHE": f"{work}/cache",
            "IREEBENCH_HISTORY": f"{work}/history.db",
        }
        for count in sorted(options.devices):
            while len(lab.machines) < count:
                (lab.add_host if len(lab.machines) % 4 == 3 else lab.add_phone)(
                    tools=str(stand_in.TOOLS)
                )
            inventory = lab.devices_file()
            sweep = [
                *modules,
                "--devices-file",
                inventory,
                "--launches=1",
                "--cooldown=0",
                "--no-verify",
            ]
            peer = [inventory, stand_in.TOOLS / "iree-benchmark-module", *modules]
            costs = {
                "ireebench, cold": [measure([*IREEBENCH, *sweep, f"--out={work}/{count}"], env)],
                "ireebench": [],
                "floor": [],
            }
            for turn in range(options.rounds):
                costs["floor"].append(measure([sys.executable, PEERS, "floor", *peer], env))
                costs["ireebench"].append(
                    measure([*IREEBENCH, *sweep, f"--out={work}/{count}-{turn}"], env)
                )
            if options.devlib_python:
                try:
                    costs["devlib"] = [
                        measure([options.devlib_python, PEERS, "devlib", *peer], env)
                    ]
                except RuntimeError as error:
                    print(
                        f"{count:4} devices  devlib failed: {str(error).splitlines()[-1]}",
                        flush=True,
                    )
            for name, each in costs.items():
                ratio = median_cost(each).seconds / median_cost(costs["floor"]).seconds
                print(
                    f"{count:4} devices  {name:16} {median_cost(each)}  {ratio:5.2f} x the floor",
                    flush=True,
                )
        if options.profile:
            measure(
                [
                    sys.executable,
                    "-m",
                    "cProfile",
                    "-o",
                    options.profile,
                    *IREEBENCH[1:],
                    *sweep,
                    f"--out={work}/p",
                ],
                env,
            )


if __name__ == "__main__":
    main()
