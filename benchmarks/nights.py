"""Many seeded nights of the real nightly workflow, on simulated devices, with all going wrong.

    python benchmarks/nights.py [--nights 200] [--seed 1]

Slowdowns of 10% or more are planted, and most are fixed later. Between the nights people run other
builds. Reruns fail, devices have bad nights and new systems, the webhook is down, and the process
is ended by SIGKILL or SIGTERM at a random step, and then resumed or not.

Exits 1 unless every planted slowdown reached the webhook, none as new twice, and nothing else did.
"""

import http.server
import json
import os
import random
import signal
import sys
import tempfile
import threading
import traceback
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import httpx  # noqa: F401  # these two are loaded once, and not by each night's process
import scipy.special  # noqa: F401
from measure import argument_parser
from simulated_lab import NIGHT_NOISE, SimulatedSweeper, build, key_of

from ireebench_async.artifacts.cache import Cache
from ireebench_async.cli.running import run_async
from ireebench_async.core.device import Device
from ireebench_async.core.settings import Settings
from ireebench_async.record.history import open_history
from ireebench_async.record.journal import read_state
from ireebench_async.record.request import NightOptions, Request
from ireebench_async.suite.suite import Suite
from ireebench_async.workflow.conduct import FrontEnd
from ireebench_async.workflow.nightly import nightly, resume_night
from ireebench_async.workflow.run import run

DEVICES = (
    *(Device(name=f"phone{number}", transport="adb") for number in range(6)),
    *(Device(name=f"twin{number}", transport="adb", pool="twins") for number in range(2)),
)
SLOT_OF = {device.name: device.slot for device in DEVICES}
MODELS = ("bert", "resnet", "whisper")
SERIES = [(slot, model) for slot in dict.fromkeys(SLOT_OF.values()) for model in MODELS]
CALM_NIGHTS = 3  # at the start and at the end
NIGHTS_APART = 4  # two changes of one series, since nobody can see what was never measured
CRASHED = 70
Series = tuple[str, str]


@dataclass
class Plant:
    series: Series
    night: int
    ratio: float
    fixed: int | None = None  # the night
    alerts: set[int] = field(default_factory=set)
    times_new: int = 0
    was_told_fixed: bool = False


class Inbox(http.server.BaseHTTPRequestHandler):
    folder: Path

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        is_down = (self.folder / "down").exists()
        if not is_down and body.endswith(b"\n"):
            with (self.folder / "posts").open("ab") as posts:
                posts.write(body)
        self.send_response(503 if is_down else 204)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


class Assassin:
    """Sends this process a signal at its Nth step: a file, an SQL connection or a socket."""

    def __init__(self, step: int, number: int) -> None:
        self._steps_left = step
        self._number = number

    def __call__(self, event: str, arguments: tuple) -> None:
        is_ours = event == "open" and "/night" in str(arguments[0])
        if is_ours or event in ("os.rename", "sqlite3.connect", "socket.connect"):
            self._steps_left -= 1
            if self._steps_left == 0:
                os.kill(os.getpid(), self._number)


def in_a_process(
    workflow: Callable[[FrontEnd], Awaitable], front_end: FrontEnd, assassin: Assassin | None
) -> int:
    """Its exit status, or minus the signal that killed it."""
    pid = os.fork()
    if pid:
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    status = CRASHED
    try:
        if assassin:
            sys.addaudithook(assassin)
        ending = run_async(partial(workflow, front_end), front_end.interruption.deliver)
        status = getattr(ending, "outcome", ending).status
    except SystemExit as ended:
        status = int(ended.code)
    except BaseException:
        traceback.print_exc()
    os._exit(status)


class Simulation:
    def __init__(self, folder: Path, webhook: str, nights: int, seed: int, rate: float) -> None:
        self.folder = folder
        self.history = folder / "history.db"
        self.plants: list[Plant] = []
        self.mishaps: Counter[str] = Counter()
        self.complaints: list[str] = []
        self._webhook = webhook
        self._nights = nights
        self._rate = rate
        self._seed = seed
        self._random = random.Random(seed)
        self._cache = Cache()
        self._cost = {series: self._random.uniform(1, 50) for series in SERIES}
        self._last_change = dict.fromkeys(SERIES, -NIGHTS_APART)
        self._salt = dict.fromkeys(SERIES, 0)
        self._pace = {device.name: self._random.uniform(0.97, 1.03) for device in DEVICES}
        self._posts_read = 0

    def _happens(self, mishap: str, chance: float, night: int) -> bool:
        is_calm = not CALM_NIGHTS <= night < self._nights - CALM_NIGHTS
        if is_calm or self._random.random() >= chance:
            return False
        self.mishaps[mishap] += 1
        return True

    def _change_the_compiler(self, night: int) -> None:
        for series in SERIES:
            if self._random.random() < 0.7:  # other bytes, most nights
                self._salt[series] = night
            if night - self._last_change[series] < NIGHTS_APART:
                continue
            unfixed = [each for each in self.plants if each.series == series and not each.fixed]
            if unfixed and self._happens("fix", 0.15, night):
                unfixed[-1].fixed = night
                self._cost[series] /= unfixed[-1].ratio
            elif self._happens("slowdown", self._rate, night):
                self.plants.append(Plant(series, night, self._random.choice([1.1, 1.1, 1.3, 3])))
                self._cost[series] *= self.plants[-1].ratio
            elif not unfixed and self._happens("improvement", self._rate / 3, night):
                self._cost[series] *= self._random.uniform(0.6, 0.9)
            else:
                continue
            self._last_change[series] = night

    def _sweeper(self, night: int, name: str, factor: float = 1.0) -> SimulatedSweeper:
        builds = {
            series: build(
                self._cache, self._cost[series] * factor, f"{series} {self._salt[series]}"
            )
            for series in SERIES
        }
        pace = {
            name: usual * self._random.gauss(1, NIGHT_NOISE) for name, usual in self._pace.items()
        }
        if self._happens("bad night of a device", 0.1, night):
            pace[self._random.choice(DEVICES).name] *= 1.4
        return SimulatedSweeper(f"{self._seed} {name}", builds, pace)

    def _request(self, command: str, commit: str) -> Request:
        settings = Settings(commit=commit)
        return Request(command=command, settings=settings, suite=Suite(entries=()), devices=DEVICES)

    def _assassin(self, night: int, chance: float) -> Assassin | None:
        if not self._happens("signal sent", chance, night):
            return None
        number = self._random.choice([signal.SIGKILL, signal.SIGTERM])
        return Assassin(self._random.randint(1, 75), number)

    def live_one_day(self, night: int) -> None:
        self._change_the_compiler(night)
        if self._happens("new system on a device", 0.03, night):
            self._pace[self._random.choice(DEVICES[:6]).name] *= self._random.choice([0.85, 1.2])
        (self.folder / "down").unlink(missing_ok=True)
        if self._happens("webhook down", 0.05, night):
            (self.folder / "down").touch()
        self._live_one_night(night)
        self._read_posts(night)
        if self._happens("day of plain runs", 0.3, night):
            factor = self._random.choice([0.4, 1.3])
            for number in range(3):
                name = f"day{night}-{number}"
                front_end = FrontEnd(self.history, sweeper=self._sweeper(night, name, factor))
                workflow = partial(run, self._request("run", name), self.folder / name)
                in_a_process(workflow, front_end, None)

    def _live_one_night(self, night: int) -> None:
        out = self.folder / f"night{night}"
        sweeper = self._sweeper(night, out.name)
        if self._happens("night of failing reruns", 0.1, night):
            sweeper.refuses_old_builds = set(self._random.sample(sorted(SLOT_OF), 4))
        options = NightOptions(trace=False, keep_days=0, webhook=self._webhook)
        workflow = partial(nightly, self._request("nightly", f"c{night}"), out, options=options)
        assassin = self._assassin(night, 0.35)
        while True:
            status = in_a_process(workflow, FrontEnd(self.history, sweeper=sweeper), assassin)
            if status in (0, 1, 3):
                self._check_verdicts(out, status)
                return
            if status == CRASHED:
                self.complaints.append(f"night {night} crashed")
            self.mishaps["night cut short"] += 1
            if not (out / "run.json").exists() or not self._happens("resume", 0.7, night):
                return
            workflow = partial(resume_night, out)
            assassin = self._assassin(night, 0.2)

    def _check_verdicts(self, out: Path, status: int) -> None:
        conclusion = read_state(out).conclusion
        verdict = json.loads((out / "nightly.json").read_text())
        statuses = {status, conclusion.status, verdict["status"]}
        headlines = {
            conclusion.headline,
            verdict["headline"],
            (out / "report.md").read_text().splitlines()[0].removeprefix("## "),
        }
        if not (self.folder / "down").exists():
            post = self._posts()[-1]
            statuses.add(post["status"])
            headlines.add(post["headline"])
        if len(statuses) > 1 or len(headlines) > 1:
            self.complaints.append(f"{out.name} gives several verdicts: {statuses} {headlines}")

    def _posts(self) -> list[dict]:
        path = self.folder / "posts"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def _plant_for(self, line: dict) -> Plant | None:
        """The latest that was there when the slowdown is said to have begun."""
        since = int(line["since"].removeprefix("c"))
        plants = [
            plant
            for plant in self.plants
            if (SLOT_OF[line["device"]], line["case"]) == (plant.series[0], key_of(plant.series[1]))
            and plant.night <= since < (plant.fixed or self._nights)
        ]
        return plants[-1] if plants else None

    def _read_posts(self, night: int) -> None:
        posts = self._posts()
        for post in posts[self._posts_read :]:
            fixes = [line for line in post["improvements"] if line["outcome"] == "fixed"]
            for line in post["confirmed"] + fixes:
                self._hear(line, night)
        self._posts_read = len(posts)

    def _hear(self, line: dict, night: int) -> None:
        plant = self._plant_for(line)
        if not plant:
            self.complaints.append(f"night {night} announced what was not planted: {line}")
            return
        is_first = not plant.alerts
        plant.alerts.add(line["alert"])
        if line["outcome"] == "fixed":
            plant.was_told_fixed = True
            if not plant.fixed:
                self.complaints.append(f"night {night} announced a fix that there is not: {line}")
        elif not line["repeat"]:
            plant.times_new += 1
        elif not is_first:
            self.mishaps["marked repeat heard"] += 1


def show(simulation: Simulation) -> bool:
    plants = simulation.plants
    missed = [plant for plant in plants if not plant.alerts]
    twice = [plant for plant in plants if plant.times_new > 1 or len(plant.alerts) > 1]
    fixed = [plant for plant in plants if plant.fixed]
    with open_history(simulation.history) as history:
        states = Counter(alert.state for alert in history.alerts.all())
    print(f"what happened: {dict(simulation.mishaps)}\nalerts in the history: {dict(states)}")
    print(f"{len(plants) - len(missed)} of {len(plants)} slowdowns were announced")
    print(f"{sum(plant.was_told_fixed for plant in fixed)} of {len(fixed)} fixes were announced")
    print(f"{len(twice)} were new twice; {len(simulation.complaints)} other complaints")
    for problem in [*missed, *twice, *simulation.complaints]:
        print(f"  FAIL {problem}")
    return bool(plants) and not (missed or twice or simulation.complaints)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--nights", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--rate", type=float, default=0.025, help="of slowdowns, a series and night"
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the nights in this folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Inbox.folder = (options.keep or Path(temporary)).absolute()
        os.environ.update(IREEBENCH_CACHE=str(folder / "cache"), NO_PROXY="127.0.0.1")
        server = http.server.HTTPServer(("127.0.0.1", 0), Inbox)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        webhook = f"http://127.0.0.1:{server.server_port}/"
        simulation = Simulation(folder, webhook, options.nights, options.seed, options.rate)
        for night in range(options.nights):
            simulation.live_one_day(night)
        return 0 if show(simulation) else 1


if __name__ == "__main__":
    sys.exit(main())
