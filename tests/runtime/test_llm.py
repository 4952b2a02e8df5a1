"""Language models with real torch, IREE and llama.cpp, on tiny models made from their configs."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from ireebench_async.artifacts.formats.decoder import FAMILIES, TOLERANCES
from ireebench_async.artifacts.tensors import relative_error
from ireebench_async.core.generation import Generation
from ireebench_async.runtime.iree.llm import checked_calls
from ireebench_async.testbed.phone import write
from tests.helpers import QUICK, WHEEL_TOOLS, data, tools_with
from tests.torch_models import DECODERS, need_torch, save_decoder

LENGTHS = ["--prompt=12", "--generate=8"]
BOTH = ["--runtime=iree", "--runtime=llama.cpp"]
TOY = "iree-suites/sharktank_models/llama3.1/assets/toy_llama"


def assert_has_rates(result, prompt, batch=1):
    medians = {name: interval["median"] for name, interval in result["metrics"].items()}
    assert medians["decode_tokens_per_s"] * medians["latency_ns"] == pytest.approx(batch * 1e9)
    assert medians["prefill_tokens_per_s"] * medians["ttft_ns"] == pytest.approx(
        batch * prompt * 1e9
    )
    assert medians["peak_memory_bytes"] > 1e6


def test_each_familys_steps_and_gguf_give_pytorchs_logits(needs):
    """In one process, and without the compiler, which the next tests bring in."""
    needs("llama-debug")
    assert set(DECODERS) == set(FAMILIES)
    folders = {family: save_decoder(family) for family in FAMILIES}
    import torch

    from ireebench_async.artifacts.formats.pytorch.in_torch import (
        decoder,
        decoder_gguf,
        decoder_steps,
        decoder_weights,
    )

    calls = [call for _, call in checked_calls(Generation(prompt=12, generate=20, depth=6))]
    for family, folder in folders.items():
        config = str(folder / "config.json")
        fed = decoder.answers(config, None, calls)
        expected = [np.fromfile(f"{at}.bin", np.float32) for at in range(len(calls))]
        for weights, tolerance in TOLERANCES.items():
            model = decoder.load(config, decoder_steps.ATTENTION)
            decoder_weights.narrow(model, weights)
            cache = torch.zeros(26, np.prod(decoder_steps.row_shape(model.config))).half()
            for (start, _), tokens, wanted in zip(calls, fed, expected, strict=True):
                logits = decoder_steps.step(
                    model, torch.tensor([tokens]), torch.tensor([start]), cache, 26
                )
                error = relative_error(logits.numpy().tobytes(), "f32", wanted)
                assert error < tolerance, (family, weights, start)

        decoder.answers(config, None, [(0, 8)])
        decoder_gguf.write(config, "f32")
        prompt = "".join(f"<{token}>" for token in fed[0][:8])
        flags = ["-m", "model.gguf", "-p", prompt, "-t", "1", "--save-logits"]
        subprocess.run(["llama-debug", *flags], check=True, capture_output=True)
        logits, wanted = (
            np.fromfile(name, np.float32) for name in ("data/llamacpp-model.bin", "0.bin")
        )
        assert relative_error(logits.tobytes(), "f32", wanted) < TOLERANCES["f32"], family
        assert logits.argmax() == wanted.argmax()


def test_a_llama_on_a_phone_and_a_host_beside_llama_cpp(lab, cli, needs):
    needs("llama-bench")
    lab.add_phone(tools=WHEEL_TOOLS)
    lab.add_host(env={"PATH": f"/usr/bin:/bin:{Path(shutil.which('llama-bench')).parent}"})
    model = save_decoder("llama")
    run = cli.sweep("llm", model, *LENGTHS, "--depth=6", *BOTH, *QUICK)
    results = {(each["device"], each["runtime"]): each for each in run.results}
    assert "no llama-bench" in results.pop(("phone1", "llama.cpp"))["error"]
    for result in results.values():
        assert (result["verification"], result["llm"]["weights"]) == ("matches PyTorch", "f32")
        assert 0 < result["output_error"] < 0.01
        assert "load_ns" in result["metrics"]
        assert_has_rates(result, 12)
    assert len({each["llm"]["bytes_for_a_token"] // 1000 for each in results.values()}) == 1

    # Stored bytes keep both of their tests, and the GGUF runs as a user's own file.
    replayed = cli.sweep("replay", run.folder, "llama/iree/*", "--device=host1", "--dispatches")
    assert_has_rates(replayed.result, 12)
    assert replayed.result["dispatches"]
    (digest,) = results["host1", "llama.cpp"]["recipe"]["bundles"]["model"]["files"].values()
    shutil.copy(Path(os.environ["IREEBENCH_CACHE"], "blobs", digest), "own.gguf")
    pair = cli.sweep(
        "ab",
        "own.gguf",
        "own.gguf",
        *LENGTHS,
        "--device=host1",
        "--metric=prefill",
        *QUICK,
        "--json",
    )
    assert pair.json[0]["metric"] == "prefill_tokens_per_s"
    other = [save_decoder("llama", "other", num_hidden_layers=1), "--gguf=own.gguf", *LENGTHS]
    refused = cli.sweep("llm", *other, "--runtime=llama.cpp", "--device=host1", status=1)
    assert "--gguf is another model" in refused.result["error"]
    Path("own.gguf").write_bytes(Path("own.gguf").read_bytes()[:5000])
    assert "cut short" in cli.sweep("llm", "own.gguf", "--device=host1", status=1).result["error"]

    # A tool that starts each call at position 0 never reads the cache.
    forgetful = """for word; do
      shift; case $word in --input=1xi64=*) word=--input=1xi64=0;; esac; set -- "$@" "$word"
    done"""
    tools = Path(tools_with("", real=WHEEL_TOOLS))
    write(
        tools / "iree-run-module",
        f'#!/bin/sh\n{forgetful}\nexec {WHEEL_TOOLS}/iree-run-module "$@"\n',
        0o755,
    )
    lab.add_host(tools=str(tools))
    wrong = cli.sweep("llm", model, *LENGTHS, "--depth=6", "--device=host2", *QUICK, status=1)
    assert wrong.result["cause"] == "wrong_output"


def test_a_quantized_gpt2_compiles_and_says_its_error(cli):
    result = cli.sweep(
        "llm", save_decoder("gpt2", num_hidden_layers=1), *LENGTHS, "--weights=q8_0", *QUICK
    ).result
    assert (result["model"], result["verified"]) == ("gpt2-q8_0", True)
    assert result["conditions"]["precision"] == "q8_0 weights, f16 cache"
    assert result["output_error"] > 0.002


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"model_type": "bert"}, "its architecture is bert"),
        ({"model_type": "gpt2", "n_positions": 16}, "it has 16 positions"),
        ({"model_type": "llama", "rope_scaling": {"type": "dynamic"}}, "changes with the length"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_its_config(cli, config, words):
    need_torch()
    write(Path("lm/config.json"), json.dumps(config))
    write(Path("lm/model.safetensors"), "")
    assert words in cli.sweep("llm", "lm", status=1).result["error"]


def test_irees_toy_llama_as_source_and_as_a_module(lab, cli):
    toy = data(f"{TOY}.mlir")
    weights = f"--parameters=model={toy.with_suffix('.irpa')}"
    run = cli.sweep("llm", toy, weights, "--prompt=20,128", "--generate=40", *QUICK, status=1)
    fitting, too_long = sorted(run.results, key=lambda result: result["status"], reverse=True)
    assert_has_rates(fitting, 20)
    assert "exported for up to 96 tokens" in too_long["error"]

    (digest,) = fitting["recipe"]["bundles"]["module"]["files"].values()
    shutil.copy(Path(os.environ["IREEBENCH_CACHE"], "blobs", digest), "toy.vmfb")
    ready = cli.sweep("llm", "toy.vmfb", weights, "--prompt=20", "--generate=40", *QUICK).result
    assert ready["inputs"] == fitting["inputs"]
    assert ready["inputs"][-1] == {"name": "cache", "type": "3x24576xf16"}

    host = lab.add_host(mounts="echo MemTotal: 2000 kB >/tmp/m; mount --bind /tmp/m /proc/meminfo")
    skipped = cli.sweep("llm", "toy.vmfb", weights, "--prompt=20", status=None).result
    assert (skipped["status"], "of memory" in skipped["error"]) == ("skipped", True)
    assert not list(host.root.rglob("*.irpa"))
