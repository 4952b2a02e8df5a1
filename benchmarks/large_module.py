"""A 500 MB module to eight devices at once, beside `adb push` and `scp`. Needs root on Debian 12.

python benchmarks/large_module.py [--megabytes 500]
"""

import argparse
import os
import shlex
import tempfile
from pathlib import Path

from measure import IREEBENCH, measure

from ireebench_async.testbed import stand_in
from ireebench_async.testbed.devices import Testbed, enter_private_network
from ireebench_async.testbed.phone import write

# The stand-in would read all of the module, which is no part of moving it.
TOOL = """#!/bin/sh\necho '{"name": "BM_main", "real_time": 1000, "time_unit": "ns"}'\n"""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--megabytes", type=int, default=500)
    megabytes = parser.parse_args().megabytes
    enter_private_network()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        write(work / "tools/iree-benchmark-module", TOOL, 0o755)
        with (module := stand_in.write_module(work / "large.vmfb")).open("ab") as file:
            for _ in range(megabytes):
                file.write(os.urandom(10**6))
        for kind, peer in (("phones", "adb push"), ("hosts", "scp")):
            with Testbed() as lab:
                add = lab.add_phone if kind == "phones" else lab.add_host
                machines = [add(tools=str(work / "tools")) for _ in range(8)]
                login = [
                    "-q",
                    "-i",
                    f"{lab.root}/id",
                    f"-oUserKnownHostsFile={lab.root}/known_hosts",
                ]
                copies = [
                    ["adb", "-s", each.entry["serial"], "push", str(module), "/data/local/tmp"]
                    if kind == "phones"
                    else ["scp", *login, str(module), f"lab@{each.address}:"]
                    for each in machines
                ]
                env = lab.env | {
                    "IREEBENCH_CACHE": f"{work}/{kind}",
                    "IREEBENCH_HISTORY": f"{work}/history.db",
                }
                print(
                    f"8 {kind:6} {peer:18}",
                    measure(["sh", "-c", " & ".join(map(shlex.join, copies)) + " & wait"], env),
                )
                copied = [path for each in machines for path in each.root.rglob("large.vmfb")]
                assert [path.stat().st_size for path in copied] == [module.stat().st_size] * 8
                for path in copied:
                    path.unlink()
                sweep = [
                    *IREEBENCH,
                    module,
                    "--devices-file",
                    lab.devices_file(),
                    "--launches=1",
                    "--cooldown=0",
                ]
                for turn in ("ireebench", "ireebench, again"):
                    print(
                        f"8 {kind:6} {turn:18}",
                        measure([*sweep, f"--out={work}/{kind} {turn}"], env),
                        flush=True,
                    )


if __name__ == "__main__":
    main()
