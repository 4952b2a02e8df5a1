import io
from pathlib import Path

import pytest

from ireebench_async.cli.main import main
from ireebench_async.core.errors import UsageError
from ireebench_async.testbed import install
from ireebench_async.testbed.devices import wait_until


def descendants(pid):
    pids = []
    for child in map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()):
        pids += [child, *descendants(child)]
    return pids


def command_line(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return b""


def test_a_killed_demo_leaves_no_device_running(lab, cli):
    waiting = ["setpriv", "--pdeathsig=KILL", "sh", "-c", ": >up; exec sleep 300"]
    demo = cli.spawn("demo", "--phones=1", "--hosts=1", "--", *waiting)
    wait_until(Path("up").exists, "the devices")
    started = descendants(demo.process.pid)
    assert any(b"/adbd" in command_line(pid) for pid in started)
    demo.process.kill()
    wait_until(lambda: not any(map(command_line, started)), "the devices to end", 20)


@pytest.mark.parametrize("answer", ["\n", "no\n", "y\n"])
def test_the_demo_names_its_packages_and_asks_at_a_terminal(monkeypatch, capsys, answer):
    commands = []

    def sh(*argv, **_):
        commands.append(argv)
        if "install" in argv:
            raise UsageError("enough")

    keyboard = io.StringIO(answer)
    keyboard.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", keyboard)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(install, "PARTS", Path("parts"))
    monkeypatch.setattr(install, "sh", sh)
    monkeypatch.setattr(install, "_is_root_on_debian_12", lambda: True)
    assert main(["demo"]) == 2
    assert "g++" in capsys.readouterr().err
    assert bool(commands) == (answer == "y\n")
