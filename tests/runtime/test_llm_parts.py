"""Language models, as far as that needs neither torch nor a device."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ireebench_async.artifacts.asserted_inputs import parse_assertions
from ireebench_async.artifacts.formats.decoder import Layout
from ireebench_async.artifacts.signature import UNKNOWN, Slot
from ireebench_async.core.case import Variant
from ireebench_async.core.errors import CaseError, UsageError
from ireebench_async.core.generation import DECODE, FIRST_TOKEN, PREFILL, Generated, Generation
from ireebench_async.core.key import CaseKey
from ireebench_async.core.result import Launch
from ireebench_async.runtime import llama_cpp
from ireebench_async.runtime.iree import llm, llm_harness
from ireebench_async.runtime.iree.paged_llm import Declared, calls_in
from ireebench_async.suite.suite import load_suite
from ireebench_async.support.process import Completed
from ireebench_async.tuning.saved import suite_text
from ireebench_async.views.contest import contests
from tests.samples import result

LENGTHS = st.builds(
    Generation, prompt=st.integers(1, 300), generate=st.integers(1, 300), depth=st.integers(0, 300)
)
PAGED = Slot("i64", ("?", "?"))
CACHE = Slot("f16", ("?", 64))


def said(text, status=0):
    return Completed(status, text.encode(), b"")


def row(name, nanoseconds):
    return json.dumps({"name": name, "real_time": nanoseconds, "time_unit": "ns"})


def test_irees_rates_count_every_token_of_every_sequence():
    text = f"{row('BM_prefill', 2e9)}\nprefilled 4 x 100 tokens\n{row('BM_decode', 5e7)}"
    timing = llm_harness.read_timing(said(text))
    assert (timing.latency_ns, timing.metrics) == (
        5e7,
        {PREFILL: 200, DECODE: 80, FIRST_TOKEN: 2e9},
    )
    for cut_short in (text.partition("prefilled")[0], text.rpartition("\n")[0]):
        with pytest.raises(CaseError):
            llm_harness.read_timing(said(cut_short))


def test_llama_benchs_rates_are_its_own():
    rows = [
        {"build_commit": "c", "n_prompt": 64, "n_gen": 0, "samples_ns": [5e8]},
        {"build_commit": "c", "n_prompt": 0, "n_gen": 16, "samples_ns": [4e8, 8e8, 9e9]},
    ]
    timing = llama_cpp.read_timing(said(json.dumps(rows)))
    assert (timing.latency_ns, timing.metrics) == (
        5e7,
        {PREFILL: 128, DECODE: 20, FIRST_TOKEN: 5e8},
    )
    for bad in (said(json.dumps(rows[:1])), said(json.dumps(rows), 1), said("[")):
        with pytest.raises(CaseError):
            llama_cpp.read_timing(bad)


@given(LENGTHS)
def test_the_checks_calls_stay_inside_the_cache_and_read_only_what_was_written(asked):
    layout = Layout(asked)
    written = 0
    for function, (start, tokens) in llm.checked_calls(asked):
        assert (tokens, True) == (
            layout.functions[function][0],
            start <= layout.functions[function][1],
        )
        assert start <= written
        written = start + tokens
        assert written <= layout.rows
    assert start >= 4


@given(LENGTHS, st.integers(1, 4), st.sampled_from([16, 32]))
def test_a_ready_modules_pages_hold_its_tokens_and_lie_in_its_cache(asked, batch, page):
    prefill = [PAGED, UNKNOWN, PAGED, CACHE]
    decode = [PAGED, UNKNOWN, UNKNOWN, PAGED, CACHE]
    calls = calls_in(batch, prefill, decode, asked, Declared(page))
    tokens, lengths, pages, cache = calls.prefill[1]
    assert tokens.shape[1] == pages.shape[1] * page >= lengths.values[0] == asked.prompt
    _, lengths, positions, later_pages, _ = calls.decode[1]
    assert asked.depth <= positions.values[0] < lengths.values[0] <= later_pages.shape[1] * page
    for own in (pages, later_pages):
        assert len(set(own.values)) == batch * own.shape[1]
        assert max(own.values) < cache.shape[0]


def test_a_register_that_is_used_again_is_no_constant_and_no_argument():
    text = """
      %i5 = vm.const.i32 553648144  // 0x21000010
      %i6:7 = vm.const.i64 24576
      %i8:9 = vm.const.i64 7
      %i8 = vm.call @hal.buffer_view.dim(%r4, %i9)
      vm.call.variadic @hal.buffer_view.assert segments[65535, 2](%r4, %r18, %i5, %i7, %i8, %i6)
      %r1 = vm.call @hal.buffer_view.buffer(%R2)
      vm.call.variadic @hal.buffer_view.assert segments[65535, 1](%r1, %r18, %i5, %i7, %i6)
    """
    assert parse_assertions(text) == {4: Slot("f16", ("?", 24576))}


def test_a_suites_lists_make_cases_that_a_saved_suite_keeps():
    Path("s.toml").write_text(
        '[[models]]\nsource = "hf://a/lm"\nllm = {prompt = [16, 128], weights = "F32, q8_0"}\n'
    )
    entries = load_suite(["s.toml"], {"llm": {"depth": ["64"]}}).entries
    assert [(entry.model.name, entry.model.llm.prompt) for entry in entries] == [
        ("lm", 16),
        ("lm", 128),
        ("lm-q8_0", 16),
        ("lm-q8_0", 128),
    ]
    model = entries[-1].model
    assert CaseKey.parse(f"lm/iree/default/local-task/big/1t/{model.shape}").shape == (
        "prompt=128,generate=32,depth=64"
    )
    tuned = replace(entries[-1], variants=(Variant("tuned"),))
    Path("saved.toml").write_text(suite_text([(tuned, "")], [], Path.cwd()))
    assert load_suite(["saved.toml"]).entries[0].model == model


def test_a_saved_suite_leaves_out_the_file_that_was_for_llama_cpp():
    asked = {"llm": {"gguf": "hf://a/lm/lm.gguf"}, "runtimes": ["iree", "llama.cpp"]}
    (entry,) = load_suite(["hf://a/lm"], asked).entries
    tuned = replace(entry, variants=(Variant("tuned"),))
    Path("saved.toml").write_text(suite_text([(tuned, "")], [], Path.cwd()))
    (saved,) = load_suite(["saved.toml"]).entries
    assert saved.model.llm == replace(entry.model.llm, gguf=None)


@pytest.mark.parametrize(
    ("source", "overrides", "words"),
    [
        ("hf://a/lm", {"llm": {"prompt": ["0"]}}, "prompt"),
        ("hf://a/lm", {"llm": {"prompt": ["1e9"]}}, "prompt"),
        ("hf://a/lm", {"llm": {"prompt": [","]}}, "prompt is empty"),
        ("hf://a/lm", {"llm": {"weights": ["q4"]}}, "weights"),
        ("hf://a/lm", {"llm": {"promt": 1}}, "Did you mean"),
        ("hf://a/lm", {"llm": {}, "dims": {"seq": 4}}, "`dims` would change nothing"),
        ("hf://a/lm", {"llm": {"gguf": "hf://a/b/m.gguf"}}, "for --runtime llama.cpp"),
        ("hf://a/b/m.onnx", {"llm": {}}, "cannot be asked for tokens"),
        ("hf://a/b/m.gguf", {"llm": {"weights": ["f16"]}}, "`weights` would change nothing"),
    ],
)
def test_what_cannot_be_meant_is_refused(source, overrides, words):
    with pytest.raises(UsageError, match=words):
        load_suite([source], overrides)


def test_a_winner_across_precisions_says_so():
    def timed(median, runtime, weights):
        facts = Generated.of(Generation(), weights, "f16", 1)
        launches = (Launch(latency_ns=median),) * 3
        return result(median, case=f"m/{runtime}/default/cpu/big", llm=facts, launches=launches)

    (contest,) = contests([timed(9, "iree", "f32"), timed(3, "llama.cpp", "q4_k")])
    assert "across precisions: f32 weights, f16 cache; q4_k weights" in contest.verdict
