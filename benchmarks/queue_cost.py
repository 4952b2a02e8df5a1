"""What the shared queue costs for each case, beside a direct sweep and Temporal's limits.

    python benchmarks/queue_cost.py [--cases 1000] [--phones 2]

Needs root on Debian 12, and `temporal` on PATH. The cases take no time, so all that is measured is
overhead.
"""

import asyncio
import json
import os
import subprocess
import tempfile
from pathlib import Path

from measure import IREEBENCH, ONE_LAUNCH, argument_parser, measure, private_state
from temporalio.client import Client

from ireebench_async.testbed import stand_in
from ireebench_async.testbed.devices import Testbed, enter_private_network, listens, wait_until

PORT = 7233
SERVER = f"127.0.0.1:{PORT}"  # inside the private network
ONE_PARTITION = [
    f"--dynamic-config-value=matching.numTaskqueue{way}Partitions=1" for way in ("Read", "Write")
]


def start_daemon(argv: list[str], env: dict[str, str]) -> subprocess.Popen:
    """It dies with this process."""
    return subprocess.Popen(
        ["setpriv", "--pdeathsig", "KILL", *argv],
        env=os.environ | env,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def start_temporal(work: Path, env: dict[str, str]) -> subprocess.Popen:
    flags = ["--headless", "--ip=127.0.0.1", f"--db-filename={work}/t.db", *ONE_PARTITION]
    server = start_daemon(["temporal", "server", "start-dev", *flags], env)
    wait_until(lambda: listens("127.0.0.1", PORT), "Temporal")
    return server


def cpu_seconds(process: subprocess.Popen) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().split()
    user_ticks, system_ticks = map(int, fields[13:15])
    return (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")


def write_suite(work: Path, cases: int) -> Path:
    stand_in.write_module(work / "m.vmfb", hold_ms=0)
    tables = [f'[[models]]\nname = "m{number}"\nsource = "m.vmfb"\n' for number in range(cases)]
    suite = work / "s.toml"
    suite.write_text("".join(tables))
    return suite


def check_each_case_is_there_once(run: Path, cases: int) -> None:
    lines = (run / "results.jsonl").read_text().splitlines()
    keys = [json.loads(line)["case"] for line in lines]
    assert len(set(keys)) == len(keys) == cases


async def event_sizes() -> list[list[int]]:
    """For each workflow run, the bytes of each event in its history."""
    client = await Client.connect(SERVER)
    histories = []
    async for run in client.list_workflows("WorkflowType = 'SweepShare'"):
        history = await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
        histories.append([event.ByteSize() for event in history.events])
    return histories


def show_histories(histories: list[list[int]], cases: int) -> None:
    events = sum(map(len, histories))
    most_events = max(map(len, histories))
    most_bytes = max(map(sum, histories))
    largest_event = max(map(max, histories))
    print(f"{events / cases:.1f} history events a case, in {len(histories)} workflow runs")
    print(
        f"the longest history: {most_events:,} events, {most_bytes / 1e6:.1f} MB; "
        f"the largest event: {largest_event:,} bytes"
    )


def compare(lab: Testbed, work: Path, cases: int) -> None:
    env = lab.env | private_state(work)
    sweep = [write_suite(work, cases), *ONE_LAUNCH]
    devices = ["--devices-file", str(lab.devices_file())]
    direct = measure([*IREEBENCH, *sweep, *devices, f"--out={work}/direct"], env)

    server = start_temporal(work, env)
    worker = start_daemon([*IREEBENCH, "lab", "worker", f"--server={SERVER}", *devices], env)
    submit = [*IREEBENCH, "lab", "submit", f"--server={SERVER}", "--wait"]
    queued = measure([*submit, *sweep, f"--out={work}/queued"], env)
    check_each_case_is_there_once(work / "queued", cases)

    for name, cost in (("direct", direct), ("queued", queued)):
        device_ms = 1000 * cost.seconds * len(lab.machines) / cases
        print(f"{name}: {cost.seconds:.1f} s, {device_ms:.0f} ms of a device's time a case")
    worker_ms = 1000 * cpu_seconds(worker) / cases
    server_ms = 1000 * cpu_seconds(server) / cases
    print(f"CPU a case: worker {worker_ms:.0f} ms, server {server_ms:.0f} ms")
    show_histories(asyncio.run(event_sizes()), cases)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--phones", type=int, default=2)
    options = parser.parse_args()
    enter_private_network()
    with Testbed() as lab, tempfile.TemporaryDirectory() as folder:
        for _ in range(options.phones):
            lab.add_phone(tools=str(stand_in.TOOLS), pool="p")
        compare(lab, Path(folder), options.cases)


if __name__ == "__main__":
    main()
