from pathlib import Path

import pytest

from ireebench_async.core.provenance import BuiltWith
from ireebench_async.core.settings import Settings
from ireebench_async.record.request import Request
from ireebench_async.suite.suite import Suite
from ireebench_async.views.advice import tuning_advice
from tests import samples
from tests.helpers import QUICK
from tests.small_models import onnx_model

TARGET = "--iree-hal-target-device=local"
PEER = samples.result(100, runtime="onnxruntime")


def built(*flags, **fields):
    return samples.result(100, built_with=BuiltWith("3", "3", flags, ""), **fields)


@pytest.mark.parametrize(
    ("command", "results", "is_given"),
    [
        ("run", [built(TARGET)], True),
        ("nightly", [built(TARGET)], False),
        ("nightly", [built(TARGET), PEER], True),
        ("run", [built(TARGET), built(TARGET, variant="mmt4d")], False),
        ("run", [built(TARGET), built(TARGET, variant="mmt4d"), PEER], True),
        ("run", [built(TARGET, variant="optimized"), PEER], False),
        ("run", [built(TARGET, "--iree-opt-level=O3"), PEER], False),
        ("run", [built(), PEER], False),  # a ready module
    ],
)
def test_the_default_is_called_unoptimised_where_it_could_mislead(command, results, is_given):
    sources = ("https://example.com/my m.onnx", "https://example.com/n.onnx?token=secret")
    request = Request(
        command=command, settings=Settings(), suite=Suite(entries=()), devices=(), sources=sources
    )
    advice = tuning_advice(request, results)
    assert bool(advice) == is_given
    assert "secret" not in advice
    assert ("ireebench tune 'https://example.com/my m.onnx' " in advice) == is_given


def test_the_terminal_and_both_reports_say_so_beside_another_runtime(cli):
    model = onnx_model()
    run = cli.sweep(model, "--runtime=iree", "--runtime=onnxruntime", *QUICK)
    (row,) = [line for line in run.stdout.splitlines() if line.startswith("  iree ")]
    assert row.endswith("unoptimised")
    cli("report", run.folder, "--html=r.html", "--markdown=r.md")
    for text in (run.stdout, Path("r.html").read_text(), Path("r.md").read_text()):
        assert "default build is unoptimised" in text
        assert "ireebench tune " in text
