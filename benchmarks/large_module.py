"""A 500 MB module to eight devices at once, beside `adb push` and `scp`. Needs root on Debian 12.

python benchmarks/large_module.py [--megabytes 500]
"""

import os
import shlex
import tempfile
from pathlib import Path

from measure import IREEBENCH, argument_parser, measure, private_state

from ireebench_async.testbed import stand_in
from ireebench_async.testbed.devices import Machine, Testbed, enter_private_network
from ireebench_async.testbed.phone import write

DEVICES = 8
PEERS = {"phones": "adb push", "hosts": "scp"}
# The stand-in would read all of the module, which is no part of moving it.
TOOL = """#!/bin/sh\necho '{"name": "BM_main", "real_time": 1000, "time_unit": "ns"}'\n"""


def write_large_module(path: Path, megabytes: int) -> Path:
    with stand_in.write_module(path).open("ab") as file:
        for _ in range(megabytes):
            file.write(os.urandom(10**6))
    return path


def copy_command(module: Path, machine: Machine) -> str:
    entry = machine.entry
    if entry["transport"] == "adb":
        return shlex.join(["adb", "-s", entry["serial"], "push", str(module), "/data/local/tmp"])
    login = ["-i", entry["identity_file"], f"-oUserKnownHostsFile={entry['known_hosts']}"]
    return shlex.join(["scp", "-q", *login, str(module), f"lab@{machine.address}:"])


def check_and_remove_copy(module: Path, machine: Machine) -> None:
    (copy,) = machine.root.rglob(module.name)
    assert copy.stat().st_size == module.stat().st_size
    copy.unlink()


def compare(lab: Testbed, kind: str, module: Path, work: Path) -> None:
    add = lab.add_phone if kind == "phones" else lab.add_host
    machines = [add(tools=str(work / "tools")) for _ in range(DEVICES)]
    env = lab.env | private_state(work) | {"IREEBENCH_CACHE": f"{work}/{kind}"}

    def show(name: str, argv: list[object]) -> None:
        print(f"{DEVICES} {kind:6} {name:18}", measure(argv, env), flush=True)

    copies = " & ".join(copy_command(module, machine) for machine in machines)
    show(PEERS[kind], ["sh", "-c", f"{copies} & wait"])
    for machine in machines:
        check_and_remove_copy(module, machine)

    flags = ["--devices-file", lab.devices_file(), "--launches=1", "--cooldown=0"]
    for name in ("ireebench", "ireebench, again"):
        show(name, [*IREEBENCH, module, *flags, f"--out={work}/{kind} {name}"])


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--megabytes", type=int, default=500)
    options = parser.parse_args()
    enter_private_network()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        write(work / "tools/iree-benchmark-module", TOOL, 0o755)
        module = write_large_module(work / "large.vmfb", options.megabytes)
        for kind in PEERS:
            with Testbed() as lab:
                compare(lab, kind, module, work)


if __name__ == "__main__":
    main()
