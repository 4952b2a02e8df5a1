"""What the shared queue costs for each case, beside a direct sweep and Temporal's limits.

    python benchmarks/queue_cost.py [--devices 64] [--workers 4] [--cases 200] [--faults]

Needs root on Debian 12, and `temporal` on PATH. Each device gets that many cases of 500 ms. The
cost is how much longer a queued job holds a device than a direct sweep does, from the submitter's
start to its exit. --faults runs the job again, and kills a worker and the server in the middle.
"""

import asyncio
import json
import os
import subprocess
import tempfile
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import IREEBENCH, ONE_LAUNCH, argument_parser, measure, private_state
from overhead import grow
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


def write_suite(work: Path, cases: int, hold_ms: int) -> Path:
    stand_in.write_module(work / "m.vmfb", hold_ms=hold_ms)
    tables = [f'[[models]]\nname = "m{number}"\nsource = "m.vmfb"\n' for number in range(cases)]
    suite = work / "s.toml"
    suite.write_text("".join(tables))
    return suite


def results_in(run: Path) -> list[dict]:
    path = run / "results.jsonl"
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


def check_each_case_is_there_once(work: Path, run: Path, cases: int) -> None:
    """In the run's folder, and in the job's own log, which no follower has tidied."""
    job = json.loads((run / "run.json").read_text())["id"]
    logs = (work / "store/jobs" / job).glob("*/log/*[0-9]")
    events = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
    logged = [event["result"] for event in events if event["event"] == "case_finished"]
    for results in (results_in(run), logged):
        keys = [(each["device"], each["case"]) for each in results if each["status"] == "ok"]
        assert len(set(keys)) == len(results) == cases, (len(set(keys)), len(results))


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


class Queue:
    """The server, and workers that each have a share of the devices and a cache of their own."""

    def __init__(self, lab: Testbed, work: Path, count: int) -> None:
        self._work = work
        self._env = lab.env
        self._devices_file = lab.devices_file()
        self._shares = [list(lab.machines)[number::count] for number in range(count)]
        self.server = start_temporal(work, lab.env)
        self.workers = [self._start_worker(number) for number in range(count)]

    def _start_worker(self, number: int) -> subprocess.Popen:
        flags = [f"--server={SERVER}", f"--name=w{number}", f"--devices-file={self._devices_file}"]
        flags += [f"--device={name}" for name in self._shares[number]]
        env = self._env | private_state(self._work / f"worker{number}")
        return start_daemon([*IREEBENCH, "lab", "worker", *flags], env)

    def cpu_seconds(self) -> tuple[float, float]:
        return sum(map(cpu_seconds, self.workers)), cpu_seconds(self.server)

    def kill_in_the_middle(self, run: Path, cases: int) -> None:
        wait_until(lambda: len(results_in(run)) > cases // 4, "a quarter", 600)
        self.workers[0].kill()
        self.workers[0].wait()
        self.workers[0] = self._start_worker(0)
        wait_until(lambda: len(results_in(run)) > cases // 2, "a half", 600)
        self.server.kill()
        self.server.wait()
        self.server = start_temporal(self._work, self._env)


def compare(lab: Testbed, work: Path, options: Namespace) -> None:
    env = lab.env | private_state(work)
    cases = options.cases * options.devices
    sweep = [write_suite(work, options.cases, options.hold_ms), *ONE_LAUNCH]
    devices = ["--devices-file", str(lab.devices_file())]
    direct = measure([*IREEBENCH, *sweep, *devices, f"--out={work}/direct"], env)

    queue = Queue(lab, work, options.workers)
    flags = [f"--server={SERVER}", f"--store={work}/store", "--wait"]
    flags.append(f"--priority={options.priority}")
    submit = [*IREEBENCH, "lab", "submit", *flags, *sweep]
    # This waits until every device is served.
    measure([*submit, "--dry-run", "--only=m0", *(f"--device={it}" for it in lab.machines)], env)
    before = queue.cpu_seconds()
    queued = measure([*submit, f"--out={work}/queued"], env)
    workers, server = (now - then for now, then in zip(queue.cpu_seconds(), before, strict=True))
    check_each_case_is_there_once(work, work / "queued", cases)

    print(f"{cases:,} cases: direct {direct.seconds:.1f} s, queued {queued.seconds:.1f} s")
    cost = (queued.seconds - direct.seconds) / options.cases
    print(f"the queue's cost: {1000 * cost:.0f} ms of a device's time a case")
    print(
        f"CPU a case: workers {workers / cases * 1e3:.1f} ms, server {server / cases * 1e3:.1f} ms"
    )
    show_histories(asyncio.run(event_sizes()), cases)
    if options.faults:
        with ThreadPoolExecutor() as threads:
            killing = threads.submit(queue.kill_in_the_middle, work / "faults", cases)
            disturbed = measure([*submit, f"--out={work}/faults"], env)
            killing.result()
        check_each_case_is_there_once(work, work / "faults", cases)
        print(f"with a worker and the server killed: {disturbed.seconds:.1f} s, each case once")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--devices", type=int, default=64)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--cases", type=int, default=200, help="on each device")
    parser.add_argument("--hold-ms", type=int, default=500)
    parser.add_argument("--priority", default="person")
    parser.add_argument("--faults", action="store_true")
    options = parser.parse_args()
    enter_private_network()
    with Testbed() as lab, tempfile.TemporaryDirectory() as folder:
        grow(lab, options.devices)
        compare(lab, Path(folder), options)


if __name__ == "__main__":
    main()
