"""Running the real command, and making the small files that tests feed it."""

import dataclasses
import functools
import http.server
import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from ireebench_async.artifacts.toolchain import runtime_folder
from ireebench_async.suite.suite import BUILTIN
from ireebench_async.testbed import stand_in
from ireebench_async.testbed.devices import wait_until
from ireebench_async.testbed.phone import plain_phone, write

REPO = Path(__file__).parents[1]
DATA = REPO.parent / "shared/data"
WHEEL_TOOLS, TRACED_TOOLS, STAND_IN = (
    str(runtime_folder()),
    str(runtime_folder(traced=True)),
    str(stand_in.TOOLS),
)
MATMUL = BUILTIN / "matmul.mlir"
QUICK = ["--launches=1", "--repetitions=1", "--min-time=2ms", "--cooldown=0"]
SIMULATED = [*QUICK, "--no-verify"]
BROWSER_FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
CPUFREQ = "sys/devices/system/cpu/cpufreq"
ARM_PHONE = {
    "files": {"/proc/cpuinfo": "processor: 0\nFeatures: fp asimd asimddp\n"},
    "properties": {"ro.product.cpu.abi": "arm64-v8a"},
}
# A pin needs a reading, and the stand-in tool could end before the sampler has printed one.
UNTIL_SAMPLED = """case $* in *device=cuda*)
  until [ "$(cat gpu.* | wc -l)" -ge 2 ]; do sleep 0.05; done;; esac"""
NVIDIA_SMI = """#!/bin/sh
echo "$@" >>/tmp/smi.log
case $* in
-L) for i in 0 1 2; do echo "GPU $i: NVIDIA H100 (UUID: GPU-a$i)"; done;;
*index,name*)
  echo "index, name, compute_cap"
  for i in 0 1 2; do echo "$i, NVIDIA H100, 9.0"; done;;
*compute-apps*)
  echo "gpu_uuid, pid, process_name"
  [ $2 != "$(cat /tmp/busy)" ] || echo "$2, 77, train.py";;
*supported-clocks*) echo 1980; echo 1400;;
*clocks.sm*)
  echo "clocks.current.sm [MHz], power.draw [W], utilization.gpu [%], clocks_event_reasons.active"
  echo "1980 MHz, 600.5 W, 99 %, 0x4";;
esac
"""


def fetch_arm_wheel(online):
    """Into the cache, since the lab has no network."""
    code = (
        "from ireebench_async.artifacts.tools import *; import anyio\n"
        "anyio.run(lambda: foreign_programs(Workshop(), 'aarch64', 'linux'))"
    )
    subprocess.run([*online, sys.executable, "-c", code], check=True)


def data(relative):
    if not (DATA / relative).exists():
        pytest.skip(f"no {relative} in the shared data")
    return DATA / relative


def data_files(pattern):
    return pytest.mark.parametrize(
        "path", sorted(DATA.glob(pattern)), ids=lambda path: str(path.relative_to(DATA))
    )


def lines_of(path):
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.splitlines(keepends=True) if line.endswith("\n")]


class Run:
    def __init__(self, process, folder, log):
        self.process, self.folder, self._log = process, folder, log

    def wait(self, status=0):
        found = self.process.wait(240)
        assert "Traceback" not in self.stderr, self.stderr
        assert status is None or found == status, self.stdout + self.stderr
        return self

    stdout = property(lambda self: Path(f"{self._log}.out").read_text())
    stderr = property(lambda self: Path(f"{self._log}.err").read_text())
    json = property(lambda self: json.loads(self.stdout))
    results = property(lambda self: lines_of(self.folder / "results.jsonl"))

    @property
    def result(self):
        (only,) = self.results
        return only

    def events(self, kind, **fields):
        found = lines_of(self.folder / "events.jsonl")
        return [
            e for e in found if e["event"] == kind and all(e.get(k) == v for k, v in fields.items())
        ]

    def until(self, kind, count=1, **fields):
        def happened():
            ended = self.process.poll() is not None
            found = len(self.events(kind, **fields)) >= count
            assert found or not ended, self.stdout + self.stderr
            return found

        wait_until(happened, f"{kind} {fields}", 120)
        return self


class Cli:
    def __init__(self, folder, lab):
        self._folder, self._lab, self._runs = folder, lab, []

    def spawn(self, *arguments, folder=None, prefix=()):
        log = self._folder / f"command{len(self._runs)}"
        with open(f"{log}.out", "w") as out, open(f"{log}.err", "w") as err:
            argv = [*prefix, sys.executable, "-m", "ireebench_async", *map(str, arguments)]
            process = subprocess.Popen(argv, stdout=out, stderr=err, stdin=subprocess.DEVNULL)
        self._runs.append(Run(process, folder, log))
        return self._runs[-1]

    def __call__(self, *arguments, status=0, **options):
        return self.spawn(*arguments, **options).wait(status)

    @property
    def devices(self):
        return (
            ["--devices-file", self._lab.devices_file()] if self._lab and self._lab.machines else []
        )

    def start(self, *arguments, **options):
        """A sweep, on the lab's devices if there are any, into a new folder."""
        folder = self._folder / f"run{len(self._runs)}"
        return self.spawn(*arguments, *self.devices, "--out", folder, folder=folder, **options)

    def sweep(self, *arguments, status=0, **options):
        return self.start(*arguments, **options).wait(status)

    def resume(self, run, status=0):
        return self("run", "--resume", run.folder, folder=run.folder, status=status)

    def end_all(self):
        for run in self._runs:
            run.process.kill()
            run.process.wait()


class Served:
    """`ireebench serve`, once it listens."""

    def __init__(self, run):
        self.run = run
        wait_until(lambda: "\n" in run.stdout or run.process.poll(), "the server's address")
        self.address = run.stdout.splitlines()[0]
        self.root, _, token = self.address.partition("/?token=")
        headers = {"authorization": f"Bearer {token}"}
        self.http = httpx.Client(base_url=self.root, headers=headers, trust_env=False, timeout=60)

    def get(self, path, **query):
        return self.http.get(f"/api/{path}", params=query).raise_for_status().json()

    def start(self, action, **subject):
        answer = self.http.post("/api/jobs", json={"action": action, **subject})
        assert answer.is_success, answer.text
        return answer.json()["id"]

    def ended(self, job):
        wait_until(lambda: self.get(f"jobs/{job}")["state"] != "running", "the job's end", 120)
        return self.get(f"jobs/{job}")


def daemon(*command, log=None):
    """It dies with the test's process, at the latest."""
    with open(log or "/dev/null", "w") as out:
        return subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *map(str, command)], stdout=out, stderr=out
        )


def modules(count=1, prefix="m", **behaviour):
    return [
        stand_in.write_module(Path(f"{prefix}{n}.vmfb").absolute(), salt=n, **behaviour)
        for n in range(count)
    ]


def tools_with(script, *, real=STAND_IN, folder="tools"):
    """A tools folder whose benchmark tool runs `script` first. `$real` is the tool proper."""
    folder = Path(folder).absolute()
    write(folder / "real", Path(real, "iree-benchmark-module").read_bytes(), 0o755)
    write(
        folder / "iree-benchmark-module",
        f'#!/bin/sh\nreal=${{0%/*}}/real\n{script}\nexec "$real" "$@"\n',
        0o755,
    )
    return str(folder)


def phone_with(files=None, properties=None, **changes):
    plain = plain_phone()
    merged = {
        "files": {**plain.files, **(files or {})},
        "properties": {**plain.properties, **(properties or {})},
    }
    return dataclasses.replace(plain, **merged, **changes)


def clock_files(phone):
    return {
        str(path): path.read_text().strip()
        for path in (phone.root / "sys").rglob("*")
        if path.is_file()
    }


def governors(phone):
    return {path.read_text().strip() for path in (phone.root / CPUFREQ).glob("*/scaling_governor")}


def lower_limits(phone):
    return {path.read_text().strip() for path in (phone.root / CPUFREQ).glob("*/scaling_min_freq")}


def wait_for_tool(machine, word="--module="):
    wait_until(
        lambda: any(word in line for line in machine.processes().values()), "the tool to start"
    )


def assert_left_clean(lab):
    for machine in lab.machines.values():
        if machine.init_pid:
            wait_until(
                lambda machine=machine: not machine.processes(), f"{machine.name} to be idle", 10
            )
    assert lab.adb("forward", "--list").strip() == ""


def elementwise(name, operation="addf", size=64):
    """A one-dispatch program whose function, and so its dispatch, has this name."""
    kind = f"tensor<{size}xf32>"
    path = Path(f"{name}.mlir").absolute()
    path.write_text(
        f"func.func @{name}(%a: {kind}, %b: {kind}) -> {kind} {{\n"
        f"  %r = arith.{operation} %a, %b : {kind}\n  return %r : {kind}\n}}\n"
    )
    return path


@contextmanager
def web_server(folder, handler=None):
    handler = handler or functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def only_the_program_logs_in(monkeypatch):
    """By a setting that asyncssh cannot follow."""
    write(Path("home/.ssh/config"), "KnownHostsCommand /bin/true\n")
    monkeypatch.setenv("HOME", str(Path("home").absolute()))


@contextmanager
def webhook():
    """Its address, and the list of what has been posted to it."""
    posted = []

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(204)
            self.end_headers()

    with web_server(None, Hook) as url:
        yield url, posted
