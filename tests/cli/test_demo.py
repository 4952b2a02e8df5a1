from pathlib import Path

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
