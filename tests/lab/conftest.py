"""A real Temporal development server on loopback, and workers that each have an adb server."""

import itertools
import subprocess
from contextlib import ExitStack, suppress

import pytest

from ireebench_async.testbed.devices import Testbed, listens, wait_until
from tests.helpers import daemon

# Temporal keeps to priorities only within a partition.
ONE_PARTITION = [
    "--dynamic-config-value=matching.numTaskqueueReadPartitions=1",
    "--dynamic-config-value=matching.numTaskqueueWritePartitions=1",
]

# Below those that the kernel hands out, so that none is taken while the server is down.
_PORTS = itertools.count(7300)


class Server:
    def __init__(self, database):
        self.port = next(_PORTS)
        self.address = f"127.0.0.1:{self.port}"
        self._database = database
        self.start()

    @property
    def flag(self):
        return f"--server={self.address}"

    def start(self):
        where = ["--ip=127.0.0.1", f"--port={self.port}", f"--db-filename={self._database}"]
        command = ["temporal", "server", "start-dev", "--headless", *where, *ONE_PARTITION]
        log = self._database.with_suffix(".log")
        # It picks a dozen more ports at random before it binds them, and can lose one meanwhile.
        for _ in range(3):
            self._process = daemon(*command, log=log)
            with suppress(TimeoutError):
                wait_until(lambda: self._process.poll() or self._is_ready(), "Temporal", 30)
                if self._process.poll() is None:
                    return
            self.kill()
        pytest.fail(f"Temporal did not start: {log.read_text()[-2000:]}")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _is_ready(self):
        if not listens("127.0.0.1", self.port):
            return False
        question = ["temporal", "operator", "namespace", "describe", "-n", "default"]
        done = subprocess.run([*question, f"--address=127.0.0.1:{self.port}"], capture_output=True)
        return done.returncode == 0


@pytest.fixture
def server(lab, needs, tmp_path):
    needs("temporal")
    running = Server(tmp_path / "temporal.db")
    yield running
    running.kill()


@pytest.fixture
def workstation(server, cli, tmp_path):
    """Starts a worker for new phones with these names, and returns it and them.

    It shares nothing with the other workers but the store.
    """
    with ExitStack() as stack:

        def start(*names, **entry):
            testbed = stack.enter_context(Testbed())
            phones = [testbed.add_phone(**entry) for _ in names]
            testbed.machines = dict(zip(names, phones, strict=True))
            variables = [
                f"ANDROID_ADB_SERVER_PORT={testbed.adb_port}",
                f"IREEBENCH_CACHE={tmp_path}/cache-{names[0]}",
            ]
            flags = [server.flag, "--devices-file", testbed.devices_file(), f"--name=at-{names[0]}"]
            worker = cli.spawn("lab", "worker", *flags, prefix=["env", *variables])

            def serves_or_has_failed():
                return worker.stderr.count("serving") == len(names) or worker.process.poll()

            wait_until(serves_or_has_failed, "the worker")
            assert worker.process.poll() is None, worker.stderr
            return worker, phones

        yield start
        cli.end_all()
