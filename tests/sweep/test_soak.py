import subprocess
import sys

from tests.helpers import REPO


def test_the_short_soak(lab):
    short = ["--devices=8", "--cases=80", "--faults=10", "--pause=0.5"]
    command = [sys.executable, REPO / "benchmarks/soak.py", *short]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
