"""A real Temporal development server on loopback, and workers that each have an adb server of their own."""

import subprocess
from contextlib import ExitStack

import pytest

from ireebench_async.testbed.devices import Testbed, free_port, listens, wait_until
from tests.helpers import daemon


class Server:
    def __init__(self, database):
        self.port, self._database = free_port(), database
        self.address = f"127.0.0.1:{self.port}"
        self.start()

    @property
    def flag(self):
        return f"--server={self.address}"

    def start(self):
        command = [
            "temporal",
            "server",
            "start-dev",
            "--headless",
            "--ip=127.0.0.1",
            f"--port={self.port}",
            f"--db-filename={self._database}",
            "--dynamic-config-value=matching.numTaskqueueReadPartitions=1",
            "--dynamic-config-value=matching.numTaskqueueWritePartitions=1",
        ]
        self._process = daemon(*command)
        ready = [
            "temporal",
            "operator",
            "namespace",
            "describe",
            "-n",
            "default",
            f"--address=127.0.0.1:{self.port}",
        ]
        wait_until(
            lambda: (
                listens("127.0.0.1", self.port)
                and not subprocess.run(ready, capture_output=True).returncode
            ),
            "Temporal",
        )

    def kill(self):
        self._process.kill()
        self._process.wait()


@pytest.fixture
def server(lab, needs, tmp_path):
    needs("temporal")
    yield (running := Server(tmp_path / "temporal.db"))
    running.kill()


@pytest.fixture
def workstation(server, cli, tmp_path):
    """Starts a worker for new phones with these names. It shares nothing with the others but the store."""
    with ExitStack() as stack:

        def start(*names, **entry):
            testbed = stack.enter_context(Testbed())
            phones = [testbed.add_phone(**entry) for _ in names]
            testbed.machines = dict(zip(names, phones, strict=True))
            own = [
                "env",
                f"ANDROID_ADB_SERVER_PORT={testbed.adb_port}",
                f"IREEBENCH_CACHE={tmp_path}/cache-{names[0]}",
            ]
            worker = cli.spawn(
                "lab",
                "worker",
                server.flag,
                "--devices-file",
                testbed.devices_file(),
                f"--name=at-{names[0]}",
                prefix=own,
            )
            wait_until(
                lambda: worker.stderr.count("serving") == len(names) or worker.process.poll(),
                "the worker",
            )
            assert worker.process.poll() is None, worker.stderr
            return worker, phones

        yield start
        cli.end_all()
