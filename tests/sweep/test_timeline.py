"""Perfetto traces from IREE's own profiling."""

import json

import pytest

from ireebench_async.core.errors import Unsupported
from ireebench_async.runtime.base import Subject
from ireebench_async.runtime.iree.timeline import draw_timeline
from tests import samples
from tests.helpers import QUICK, WHEEL_TOOLS, assert_left_clean, elementwise, tools_with
from tests.traces import timeline_slices


def dispatches_in(path):
    return [name for name in timeline_slices(path) if "f_dispatch_0" in name]


def test_on_a_phone_with_no_traced_tools_and_on_vulkan(lab, cli, needs):
    needs("/usr/share/vulkan/icd.d")
    phone = lab.add_phone(tools=WHEEL_TOOLS)
    lab.add_host()
    on_cpu = cli.sweep(elementwise("f"), "--timeline", "--device=phone1", *QUICK)
    on_gpu = cli.sweep(elementwise("f"), "--timeline", "--device=host1", "--driver=vulkan", *QUICK)
    for run in (on_cpu, on_gpu):
        assert len(dispatches_in(run.folder / run.result["timeline"])) >= 3
        assert len(run.result["launches"]) == 1
    assert not list(phone.root.rglob("*profile"))
    assert_left_clean(lab)


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("echo UNIMPLEMENTED >&2; exit 1", 0, "Use --trace"),
        ("exit 0", 1, "1 timeline missing"),
        (
            'for word; do case $word in *output=*) echo x >"${word#*=}";; esac; done; exit 0',
            1,
            "iree-profile",
        ),
    ],
)
def test_a_timeline_that_cannot_be_had_is_said_and_costs_no_timing(lab, cli, fault, status, words):
    lab.add_host(tools=tools_with(f"case $* in *profiling*) {fault};; esac", real=WHEEL_TOOLS))
    run = cli.sweep(elementwise("f"), "--timeline", "--no-verify", *QUICK, status=status)
    assert (run.result["status"], run.result["timeline"], words in run.stdout) == ("ok", None, True)
    assert not list(run.folder.rglob("*.pftrace*"))


async def test_a_driver_without_profiling_points_to_tracy():
    subject = Subject(None, None, samples.case(driver="cuda"), samples.recipe())
    with pytest.raises(Unsupported, match=r"cuda driver.*Use --trace"):
        await draw_timeline(subject)


def test_a_night_saves_one_where_tracy_cannot_run(lab, cli):
    # With this flag a build seems to take twice as long. All that is not a timing is real.
    row = '{"name": "BM", "real_time": %s, "time_unit": "ms"}\\n'
    script = f"""case $* in *profiling*|*dispatch_statistics*) ;;
      *spin_us*) printf '{row}' 2; exit;; *) printf '{row}' 1; exit;; esac"""
    lab.add_phone(tools=tools_with(script, real=WHEEL_TOOLS))
    flags = [elementwise("f"), "--no-verify", "--launches=3", "--cooldown=0"]
    cli.sweep("nightly", *flags)
    night = cli.sweep("nightly", *flags, "--run-flag=--task_worker_spin_us=1", status=3)
    (confirmed,) = json.loads((night.folder / "nightly.json").read_text())["suspects"]
    assert confirmed["trace"] is None
    assert dispatches_in(night.folder / confirmed["timeline"])
    assert confirmed["timeline"].rpartition("/")[0] in (night.folder / "report.html").read_text()
