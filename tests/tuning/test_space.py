import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.artifacts.targets import OPTIMIZED, TARGETS, is_known
from ireebench_async.artifacts.toolchain import compiler_command, compiler_flags, runtime_folder
from ireebench_async.core.device import Device
from ireebench_async.core.errors import UsageError
from ireebench_async.core.hardware import Gpu
from ireebench_async.core.tuning import Choice, Tuned, spelled
from ireebench_async.suite.plan import plan
from ireebench_async.suite.suite import load_suite
from ireebench_async.tuning.menu import Circumstances, menu_for
from ireebench_async.tuning.saved import Winner, tuned_suite
from ireebench_async.tuning.sites import find_sites
from ireebench_async.tuning.space import load_space, parse_choice
from tests import samples
from tests.helpers import elementwise

SHIPPED = load_space()
PHONE = (Device(name="phone", transport="adb"), samples.profile())
CARD = Gpu(name="H100", vendor="nvidia", backend="cuda", target="sm_90")
SMALL_CARD = Gpu(name="L4", vendor="nvidia", backend="cuda", target="sm_89")


def sites(machines=(PHONE,), source="m.mlir", **overrides):
    Path(source).touch()
    return find_sites(load_suite([source], overrides), machines)


def offered(site, **known):
    menu, _ = menu_for(SHIPPED, site, Circumstances(**known))
    return " ".join([*map(spelled, menu.recipes), *map(str, menu.moves)])


def space(text):
    Path("space.toml").write_text(text)
    return load_space([Path("space.toml")])


def test_the_real_compiler_and_tools_have_every_shipped_flag():
    choices = [choice for knob in SHIPPED.knobs for choice in knob.choices]
    known = compiler_flags(None)
    assert not is_known("--iree-no-such-flag", known)
    assert [flag for each in choices for flag in each.flags if not is_known(flag, known)] == []
    tool = subprocess.run([runtime_folder() / "iree-run-module", "--help"], capture_output=True)
    names = {flag.partition("=")[0] for choice in choices for flag in choice.run_flags}
    assert {name for name in names if f"{name}=".encode() not in tool.stdout} == set()


@pytest.mark.slow
@pytest.mark.parametrize("target", ["android-arm64", "cuda", "hip", "mali", "metal"])
def test_the_real_compiler_takes_every_shipped_value(target):
    family = TARGETS[target].family
    knobs = [knob for knob in SHIPPED.knobs if family in knob.targets or not knob.targets]
    # Each knob's first choices go into one compile, then their second ones, and so on.
    for rank in range(max(len(knob.choices) for knob in knobs)):
        flags = [flag for knob in knobs for each in knob.choices[rank:][:1] for flag in each.flags]
        argv = [*compiler_command(None), elementwise("f"), *TARGETS[target].flags, *flags]
        done = subprocess.run([*argv, "-o", "f.vmfb"], capture_output=True, text=True)
        assert (done.returncode, re.findall("(?i).*error.*", done.stderr)) == (0, [])


def test_every_shipped_recipe_is_made_of_the_knobs_choices():
    (site,) = sites()
    menu, _ = menu_for(SHIPPED, site, Circumstances())
    names = {knob.name for knob in SHIPPED.knobs}
    assert {choice.knob for recipe in menu.recipes for choice in recipe} <= names
    assert set(OPTIMIZED.by_target[0].flags) <= {f for each in menu.recipes[0] for f in each.flags}


def test_only_what_can_matter_is_offered():
    (site,) = sites()
    assert "im2col" in offered(site, kernels=["conv_3x3"])
    assert "im2col" not in offered(site, kernels=["matmul"])
    assert "--static" not in offered(site, has_dynamic_sizes=False)
    assert "demote" not in offered(site)
    assert "demote" in offered(site, allows_lower_precision=True)
    assert re.findall(r"--threads=(\d+)", offered(site)) == ["4", "8", "1"]


def test_the_users_own_threads_hold():
    assert "local-sync" in offered(*sites(threads=[1]))
    assert not re.search("local-sync|--threads", offered(*sites(threads=[2])))


def test_a_users_knobs_come_first_and_replace_ours():
    own = space(
        "[knobs.mine]\nchoices = '--a --run-flag=--b=1 --threads=2'\ntargets = 'CPU'\n"
        "[knobs.driver]\nchoices = []\n"
        "[recipes.r]\nflags = ['--iree-opt-level=O2', '--list=1', '--list=2']"
    )
    assert own.knobs[0].choices == (Choice("mine", ("--a",), ("--b=1",), threads=2),)
    assert [knob.choices for knob in own.knobs if knob.name == "driver"] == [()]
    assert [(each.knob, each.flags) for each in own.starts[0].candidate] == [
        ("--list", ("--list=1", "--list=2")),
        ("level", ("--iree-opt-level=O2",)),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it adds nothing"),
        ("[knob.a]\nchoices = []", "Did you mean 'knobs'"),
        ("[knobs.a]\nchoice = []", "Did you mean 'choices'"),
        ("knobs.a = ['--x']", "expected a table"),
        ("knobs.a.choices = ['--threads 2']", "'2' is not a flag"),
        ("knobs.a.choices = ['\u2014iree-x']", "is not a flag"),
        ("knobs.a.choices = ['--x=\"a']", "no closing quotation"),
        ("knobs.a.choices = ['--threads=0']", "threads"),
        ("knobs.a.choices = ['--cores=huge']", "neither a name nor a list"),
        ("knobs.a.choices = ['--driver=cuda']", "each GPU gets a search of its own"),
        ("knobs.a = {choices = ['--x'], targets = ['gpu']}", "unknown key 'gpu'"),
        ("format = 2", "reads up to 1"),
        (f"knobs.a.choices = {[f'--x={n}' for n in range(1001)]}", "1,000 choices"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_space_is_refused_with_the_reason(text, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        space(text)


_FLAGS = st.lists(st.from_regex(r"--x[a-z]{1,3}(=[ -~]{0,8})?", fullmatch=True), max_size=3)


@given(_FLAGS, _FLAGS, st.none() | st.integers(1, 9), st.booleans())
def test_a_choice_is_read_back_from_its_words(flags, run_flags, threads, static):
    choice = Choice("k", tuple(flags), tuple(run_flags), threads=threads, static=static)
    assert parse_choice("k", choice.words, "here") == choice


def host(name, *gpus, **fields):
    device = Device(name=name, transport="ssh", **fields)
    return device, samples.profile(platform="linux", gpus=gpus)


def test_like_gpus_of_like_hosts_share_one_search():
    machines = [host("a", CARD, CARD, SMALL_CARD), host("b", CARD, CARD, SMALL_CARD), host("c")]
    shares = [
        [f"{bench.device.name}:{bench.default.lane}" for bench in site.benches]
        for site in sites(machines)
    ]
    assert shares == [
        ["a:cpu", "b:cpu"],
        ["a:gpu0", "a:gpu1", "b:gpu0", "b:gpu1"],
        ["a:gpu2", "b:gpu2"],
        ["c:cpu"],
    ]


def test_a_saved_suite_gives_each_place_its_own_winner_whatever_the_names():
    machines = [host("a[1]", CARD, SMALL_CARD, pool="p"), host('b"\\', pool="p"), PHONE]
    Path("x.npy").touch()
    found = sites(machines, source="it's a #model.mlir", inputs=["@x.npy"], dims={"n": "1,2"})
    winners = []
    wanted = {}
    for number, site in enumerate(found):
        choices = (Choice("k", flags=(f'--flag="{number}"\\',), static=number % 2 == 0),)
        place = {"driver": "", "threads": 1, "cores": "", "case": "", "model": ""}
        answer = Tuned(device="d\nx = 1", status="unconfirmed", choices=choices, **place)
        winners.append(Winner(site, [answer]))
        for bench in site.benches:
            case = site.case_for(bench, choices)
            wanted[bench.device.name, case.key] = case
    devices = [device for device, _ in machines]
    Path("tuned.toml").write_text(tuned_suite(winners, devices, Path.cwd()))
    assert str(Path.cwd()) not in Path("tuned.toml").read_text()
    saved = load_suite(["tuned.toml"])
    planned = {
        (device.name, case.key): case
        for device, profile in machines
        for group in plan(saved, {}, device, profile)
        for case in group.cases
    }
    assert len(planned) == 10
    assert planned == wanted
