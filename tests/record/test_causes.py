"""What differs between two results, and which alerts have one cause."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from ireebench_async.core.case import Bundle
from ireebench_async.core.provenance import BuiltWith, Fed
from ireebench_async.record.causes import alerts_with, group_alerts
from ireebench_async.record.differences import differences
from ireebench_async.record.history import RunRecord, open_history
from tests import samples


def built(
    median=100, device="phone", model="m", compiler="3.1", flags=(), sha="a" * 64, tool="t", os="14"
):
    module = Bundle({"module.vmfb": f"{compiler}{flags}{sha}"})
    recipe = samples.recipe(
        args=(f"--module={module.path('module.vmfb')}", "--device=local-task", "--input=4xf32"),
        bundles={"tool": Bundle({"tool": tool}), "module": module},
    )
    return samples.result(
        median,
        device=device,
        model=model,
        case=f"{model}/iree/default/local-task/big",
        recipe=recipe,
        fingerprint=recipe.fingerprint,
        built_with=BuiltWith(compiler, f"custom ({tool})", ("--target=x", *flags), sha),
        inputs=(Fed("x", "4xf32"),),
        conditions={"clocks": "free"},
        software={"os": os},
    )


def changed(a, b):
    return list(map(str, differences(a, b).changed))


@pytest.mark.parametrize(
    ("later", "words"),
    [
        (built(compiler="3.2"), "compiler: 3.1 -> 3.2"),
        (built(flags=("--a", "--b=c d")), "compiler flags: added --a '--b=c d'"),
        (built(sha="b" * 64), "model: sha256 aaaaaaaa -> sha256 bbbbbbbb"),
        (built(tool="u"), "runtime: iree custom (t) -> iree custom (u)"),
        (built(os="15"), "OS build: 14 -> 15"),
        (replace(built(), conditions={"clocks": "top"}), "clocks: free -> top"),
    ],
)
def test_each_change_is_named_alone(later, words):
    assert changed(built(), later) == [words]
    assert len(differences(built(), later).unchanged) == 7


def test_other_values_and_run_flags_are_told_from_the_recipe():
    earlier = built()
    args = (*earlier.recipe.args[:2], "--input=4xf32=1", "--task_worker_spin_us=9")
    assert changed(earlier, replace(earlier, recipe=replace(earlier.recipe, args=args))) == [
        "run flags: added --task_worker_spin_us=9",
        "inputs: 4xf32, with other contents",
    ]


def test_what_an_earlier_release_did_not_keep_is_not_called_the_same():
    found = differences(replace(built(), built_with=None), built(compiler="3.2"))
    assert [each.what for each in found.changed] == ["module"]
    assert not {"compiler", "compiler flags", "model"} & set(found.unchanged)


def groups_after(good, bad):
    with open_history(Path("h.db")) as history:
        history.add(RunRecord("n1", 1, "nightly", "c1", "", good, {}, was_judged=True))
        steps = {
            (each.device, each.case, "latency_ns"): each.latency_ns.median / 100 for each in bad
        }
        history.add(RunRecord("n2", 2, "nightly", "c2", "", bad, steps, was_judged=True))
        history.alerts.adopt()
        groups = group_alerts(history, history.alerts.all())
        last = groups[0].cases[-1].alert
        assert len(alerts_with(history, last)) == len(groups[0].cases)
        return groups


def test_a_new_release_is_one_alert_though_only_hosts_get_its_runtime():
    places = [(device, model) for device in ("host", "phone") for model in "mn"]
    good = [built(100, *place) for place in places]
    bad = [built(150, *place, compiler="3.2", tool="u") for place in places[:2]]
    bad += [built(120, *place, compiler="3.2", os="15") for place in places[2:]]
    (group,) = groups_after(good, bad)
    assert list(map(str, group.differences)) == [
        "compiler: 3.1 -> 3.2",
        "runtime: iree custom (t) -> iree custom (u) (on host)",
        "OS build: 14 -> 15 (on phone)",
    ]
    assert "OS build" not in group.cause
    assert [each.ratio for each in group.cases] == [1.5, 1.5, 1.2, 1.2]
    assert group.next_command.startswith("ireebench compare n1 n2 --only m/")
    assert "h.db" in group.next_command


def test_two_causes_in_one_night_are_two_alerts_the_worse_first():
    good = [built(model=model) for model in "mno"]
    bad = [built(120, model="m", flags=("--a",)), built(200, model="n", flags=("--b",))]
    groups = groups_after(good, [*bad, built(110, model="o", flags=("--a",))])
    assert [(group.cause, len(group.cases)) for group in groups] == [
        ("compiler flags: added --b", 1),
        ("compiler flags: added --a", 2),
    ]
