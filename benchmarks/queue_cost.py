"""What the shared queue costs for each case, beside a direct sweep, and how near it comes to Temporal's limits.

    python benchmarks/queue_cost.py [--cases 1000] [--phones 2]

Needs root on Debian 12, and `temporal` on PATH. The cases take no time, so all that is measured is overhead.
"""

import argparse
import asyncio
import json
import os
import subprocess
import tempfile
from pathlib import Path

from measure import IREEBENCH, measure
from temporalio.client import Client

from ireebench_async.testbed import stand_in
from ireebench_async.testbed.devices import Testbed, enter_private_network, listens, wait_until

SERVER = "127.0.0.1:7233"  # inside the private network
ONE_PARTITION = [
    f"--dynamic-config-value=matching.numTaskqueue{way}Partitions=1" for way in ("Read", "Write")
]


def cpu_seconds(process: subprocess.Popen) -> float:
    return sum(map(int, Path(f"/proc/{process.pid}/stat").read_text().split()[13:15])) / os.sysconf(
        "SC_CLK_TCK"
    )


async def show_histories(cases: int) -> None:
    client, sizes = await Client.connect(SERVER), []
    async for run in client.list_workflows("WorkflowType = 'SweepShare'"):
        events = (
            await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
        ).events
        sizes.append(
            (len(events), sum(e.ByteSize() for e in events), max(e.ByteSize() for e in events))
        )
    events, size, largest = map(max, zip(*sizes, strict=True))
    print(
        f"{sum(s[0] for s in sizes) / cases:.1f} history events a case, in {len(sizes)} workflow runs"
    )
    print(
        f"the longest history: {events:,} events, {size / 1e6:.1f} MB; the largest event: {largest:,} bytes"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--phones", type=int, default=2)
    options = parser.parse_args()
    enter_private_network()
    with Testbed() as lab, tempfile.TemporaryDirectory() as folder:
        work, cases = Path(folder), options.cases
        for _ in range(options.phones):
            lab.add_phone(tools=str(stand_in.TOOLS), pool="p")
        stand_in.write_module(work / "m.vmfb", hold_ms=0)
        (work / "s.toml").write_text(
            "".join(f'[[models]]\nname = "m{n}"\nsource = "m.vmfb"\n' for n in range(cases))
        )
        env = lab.env | {
            "IREEBENCH_CACHE": f"{work}/cache",
            "IREEBENCH_HISTORY": f"{work}/history.db",
        }
        sweep, devices = (
            [work / "s.toml", "--launches=1", "--cooldown=0", "--no-verify"],
            ["--devices-file", str(lab.devices_file())],
        )
        direct = measure([*IREEBENCH, *sweep, *devices, f"--out={work}/direct"], env)

        def start(*argv: str) -> subprocess.Popen:
            silent = subprocess.DEVNULL
            return subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *argv],
                env=os.environ | env,
                stdout=silent,
                stderr=silent,
            )

        server = start(
            "temporal",
            "server",
            "start-dev",
            "--headless",
            "--ip=127.0.0.1",
            f"--db-filename={work}/t.db",
            *ONE_PARTITION,
        )
        wait_until(lambda: listens("127.0.0.1", 7233), "Temporal")
        worker = start(*IREEBENCH, "lab", "worker", f"--server={SERVER}", *devices)
        queued = measure(
            [
                *IREEBENCH,
                "lab",
                "submit",
                f"--server={SERVER}",
                "--wait",
                *sweep,
                f"--out={work}/queued",
            ],
            env,
        )
        results = list(map(json.loads, (work / "queued/results.jsonl").read_text().splitlines()))
        assert len({result["case"] for result in results}) == len(results) == cases
        for name, cost in (("direct", direct), ("queued", queued)):
            print(
                f"{name}: {cost.seconds:.1f} s, {1000 * cost.seconds * options.phones / cases:.0f} ms of a device's time a case"
            )
        print(
            f"CPU a case: worker {1000 * cpu_seconds(worker) / cases:.0f} ms, server {1000 * cpu_seconds(server) / cases:.0f} ms"
        )
        asyncio.run(show_histories(cases))


if __name__ == "__main__":
    main()
