import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ireebench_async.core.errors import UsageError
from ireebench_async.core.text import parse_cpu_list
from ireebench_async.suite.suite import BUILTIN, load_suite, most_cases

DIGEST = "ab" * 32


@pytest.fixture(autouse=True)
def _files(_isolated):
    """Loading a suite only looks whether its files are there."""
    Path("suites/data").mkdir(parents=True)
    for name in ("m.mlir", "m.onnx", "x.npy", "suites/net.onnx", "suites/data/in.npy"):
        Path(name).touch()


def absolute(name):
    return str(Path(name).absolute())


def load(text, **overrides):
    Path("suites/suite.toml").write_text(text)
    return load_suite(["suites/suite.toml"], overrides)


def one_model(keys="", top="", **overrides):
    return load(f'{top}\n[[models]]\nsource = "net.onnx"\n{keys}', **overrides)


def names(suite):
    return [entry.model.name for entry in suite.entries]


def refused(message):
    return pytest.raises(UsageError, match=re.escape(message))


def test_no_source_means_the_shipped_default():
    suite = load_suite([])
    assert suite == load_suite(["default"])
    assert str(BUILTIN / "matmul.mlir") in [entry.model.source for entry in suite.entries]


def test_a_model_is_named_after_its_file_without_the_ending_unless_that_is_ambiguous():
    suite = load_suite(["m.mlir", "m.onnx", "suites/net.onnx", "https://host/far.onnx?v=a/b.c"])
    assert names(suite) == ["m.mlir", "m.onnx", "net", "far"]


def test_one_name_cannot_mean_two_models():
    Path("suites/m.mlir").touch()
    with refused("two models are named 'm'"):
        load_suite(["m.mlir", "suites/m.mlir"])


def test_one_model_may_come_twice_with_different_matrices():
    suite = one_model('threads = 1\n[[models]]\nsource = "net.onnx"\nthreads = 2')
    assert [entry.matrix.threads for entry in suite.entries] == [(1,), (2,)]


@pytest.mark.parametrize(
    "text",
    [
        'models = ["net.onnx"]',
        '[[models]]\nsource = "net.onnx"',
        '[models.net]\nsource = "net.onnx"',
    ],
)
def test_models_may_be_written_in_three_ways(text):
    (entry,) = load(text).entries
    assert entry.model.name == "net"
    assert entry.model.source == absolute("suites/net.onnx")


def test_paths_start_at_the_suite_but_those_from_the_command_line_start_here():
    keys = r"""
        inputs = ["@data/in.npy", "2xf32=1", '2xf32=@data\in.npy']
        parameters = "scope=data/in.npy"
    """
    (entry,) = one_model(keys, expected_outputs=["@x.npy"]).entries
    data = absolute("suites/data/in.npy")
    assert entry.model.inputs == (f"@{data}", "2xf32=1", f"2xf32=@{data}")
    assert entry.model.parameters == (f"scope={data}",)
    assert entry.model.expected_outputs == (f"@{absolute('x.npy')}",)


def test_the_command_line_wins_over_a_model_and_a_model_over_its_file():
    top = 'threads = 1\ncores = "big"\ndrivers = "cuda"'
    (entry,) = one_model('threads = 2\ncores = "mid"', top, threads=[3]).entries
    assert entry.matrix.threads == (3,)
    assert entry.matrix.cores == ("mid",)
    assert entry.matrix.drivers == ("cuda",)


def test_flags_and_dims_add_up():
    keys = 'compile_flags = ["--model"]\ndims = {batch = 1, width = 8}'
    suite = one_model(keys, 'compile_flags = "--file"', compile_flags=["--line"], dims={"batch": 4})
    (entry,) = suite.entries
    assert entry.model.compile_flags == ("--file", "--model", "--line")
    assert entry.model.dims == {"batch": 4, "width": 8}


def test_a_checksum_may_end_a_url():
    (entry,) = load_suite([f"https://host/m.onnx#sha256={DIGEST}"]).entries
    assert entry.model.source == "https://host/m.onnx"
    assert entry.model.sha256 == DIGEST


def test_a_custom_variant_is_chosen_by_its_name_in_any_case_or_by_all():
    custom = '[custom_variants.Mine]\nflags = "--mine"'
    suite = one_model(f'variants = " MINE "\n{custom}')
    (mine,) = suite.chosen_variants(suite.entries[0])
    assert (mine.name, mine.flags) == ("mine", ("--mine",))
    suite = one_model(f'variants = "all"\n{custom}')
    chosen = suite.chosen_variants(suite.entries[0])
    assert {"default", "mine"} <= {variant.name for variant in chosen}


def flags_of_each(*sources, iree_build=None):
    suite = load_suite(sources, iree_build=iree_build)
    return [variant.flags for entry in suite.entries for variant in suite.chosen_variants(entry)]


def file_with_variant(model, name, flag=None):
    Path(model).touch()
    text = f'models = ["{model}"]\nvariants = ["{name}"]\n'
    if flag:
        text += f'custom_variants.{name}.flags = ["{flag}"]'
    Path(f"{model}.toml").write_text(text)
    return f"{model}.toml"


def test_each_file_keeps_its_own_meaning_for_a_variant():
    first = file_with_variant("m.mlir", "tuned", "--first")
    second = file_with_variant("n.mlir", "tuned", "--second")
    assert flags_of_each(first, second) == [("--first",), ("--second",)]


def test_a_shipped_variant_is_replaced_only_in_the_file_that_says_so(monkeypatch):
    plain = file_with_variant("m.mlir", "optimized")
    own = file_with_variant("n.mlir", "optimized", "--own")
    (shipped,) = flags_of_each(plain)
    assert flags_of_each(plain, own) == [shipped, ("--own",)]
    assert flags_of_each(own, plain) == [("--own",), shipped]
    monkeypatch.setattr("ireebench_async.suite.suite.compiler_flags", lambda _: {"--other"})
    assert flags_of_each(own, plain, iree_build="old") == [("--own",), ()]


def test_each_model_may_have_its_own_meaning_for_a_variant():
    suite = load(
        'variants = ["mine"]\ncustom_variants.mine.flags = ["--shared"]\n'
        '[[models]]\nsource = "net.onnx"\nname = "plain"\n'
        '[[models]]\nsource = "net.onnx"\ncustom_variants.mine.run_flags = ["--own"]\n'
    )
    chosen = [variant for entry in suite.entries for variant in suite.chosen_variants(entry)]
    assert [(each.flags, each.run_flags) for each in chosen] == [
        (("--shared",), ()),
        ((), ("--own",)),
    ]


def test_cores_have_one_spelling():
    (entry,) = one_model('cores = [" Big ", "7,4,5,6", 0]').entries
    assert entry.matrix.cores == ("big", "4-7", "0")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.integers(0, 20), min_size=1))
def test_a_list_of_cores_keeps_its_cpus(cpus):
    (entry,) = load_suite(["m.mlir"], {"cores": ",".join(map(str, cpus))}).entries
    (cores,) = entry.matrix.cores
    assert set(parse_cpu_list(cores)) == set(cpus)


def test_variants_multiply_only_irees_cases():
    keys = """
        drivers = ["local-task", "vulkan"]
        variants = ["default", "fp16", "mmt4d"]
        runtimes = ["iree", "onnxruntime"]
        threads = [1, 2, 3, 4, 5]
    """
    assert most_cases(one_model(keys)) == (2 * 3 + 1) * 5


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('input = "1"', "model 1: unknown key 'input'. Did you mean 'inputs'?"),
        ('inputs = "@data/inn.npy"', "inn.npy does not exist. Did you mean 'in.npy'?"),
        ('inputs = "@nowhere/a.npy"', "a.npy does not exist. Check the path."),
        ('inputs = "@data"', "data is a folder."),
        ('sha256 = "abc"', "sha256 must be 64 hexadecimal digits"),
        ('name = " "', "the name ' ' is empty or holds control characters"),
        ('variants = "fp61"', "no variant is named 'fp61'. Did you mean 'fp16'?"),
        ("drivers = []", "drivers is empty, so nothing would run"),
        ('cores = "7-4"', "cores: '7-4' is neither a name nor a list"),
        ('cores = ""', "cores: '' is neither a name nor a list"),
        ('[custom_variants.v]\ntargets = "cpus"', "targets: unknown key 'cpus'"),
    ],
)
def test_a_bad_key_is_refused_with_the_reason(keys, message):
    with refused(message):
        one_model(keys)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("models = []", "it has no models"),
        ('[[models]]\nname = "m"', 'model 1: add source = "..."'),
        ('models = ["net.onnx", "data/in.npy"]', "model 2: data/in.npy is not a model"),
        ('[devices.phone]\ntransport = "adb"', "this is a devices file, not a suite"),
    ],
)
def test_a_bad_file_is_refused_with_the_reason(text, message):
    with refused(message):
        load(text)


def test_a_suite_with_too_many_cases_is_refused():
    with refused("up to 1,001,000 cases on each device"):
        one_model(threads=list(range(1, 1002)), cores=["big"] * 1000)
