"""`.pt2` files through the whole command, with real torch. Each export takes some ten seconds."""

import os
import sys
import tomllib
from pathlib import Path

import pytest

from ireebench_async.artifacts.formats.pytorch.in_torch.failures import Refusal
from ireebench_async.support import extras
from tests.helpers import QUICK, REPO
from tests.torch_models import need_torch, save_program

ALL_RUNTIMES = ["--runtime=iree", "--runtime=onnxruntime", "--runtime=torch"]


@pytest.fixture
def torch():
    need_torch()
    import torch

    torch.manual_seed(0)
    return torch


def python_that_first_runs(code):
    """A user's environment: ours, with a start-up file."""
    folder = Path("environment").absolute()
    (folder / "bin").mkdir(parents=True)
    (folder / "sitecustomize.py").write_text(code)
    python = folder / "bin/python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH={folder} exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    return folder


def test_a_program_in_three_runtimes_and_then_without_torch(cli, torch, monkeypatch):
    def forward(rows, *, weights, factor):
        return {"sum": (rows @ weights).sum(1) * factor, "largest": rows.amax(1)}

    batch = torch.export.Dim("batch", min=1, max=8)
    model = save_program(
        "m",
        forward,
        torch.rand(2, 4),
        kwargs={"weights": torch.rand(4, 3), "factor": 3},
        dynamic_shapes={"rows": {0: batch}, "weights": None, "factor": None},
    )
    run = cli.sweep(model, "--dim=batch=5", *ALL_RUNTIMES, *QUICK)
    by_runtime = {result["runtime"]: result for result in run.results}
    for name, route in {"iree": "onnx", "onnxruntime": "onnx", "torch": None}.items():
        result = by_runtime[name]
        assert result["verified"]
        assert result["check"] == ("weaker" if name == "torch" else "independent")
        assert "PyTorch" in result["verification"]
        assert result["built_with"]["export"]["route"] == route
        fed = {each["name"]: each["type"] for each in result["inputs"]}
        assert fed == {"rows": "5x4xf32", "weights": "4x3xf32"}
        assert "factor is 3, as in the export" in result["notes"]

    too_many = cli.sweep(model, "--dim=batch=9", *QUICK, status=1).result
    assert too_many["cause"] == "input"
    assert "PyTorch does not take rows (9x4xf32)" in too_many["error"]

    Path("torch.py").write_text("raise SystemExit('torch was imported')")
    monkeypatch.setenv("PYTHONPATH", os.getcwd())
    again = cli.sweep(model, "--dim=batch=5", *ALL_RUNTIMES[:2], *QUICK)
    assert [result["verified"] for result in again.results] == [True, True]


def test_the_other_route_is_tried_and_an_operator_that_neither_has_is_named(cli, torch):
    def products(x, mean, variance):
        return torch.nn.functional.batch_norm(x, mean, variance).cumprod(0)

    save_program("products", products, torch.rand(4, 4), torch.rand(4), torch.rand(4) + 1)
    save_program("eigen", lambda x: torch.linalg.eigvalsh(x), torch.rand(4, 4))
    run = cli.sweep("products.pt2", "eigen.pt2", *QUICK, status=1)
    results = {result["model"]: result for result in run.results}
    assert results["products"]["verified"]
    assert results["products"]["built_with"]["export"]["route"] == "turbine"
    assert "since through onnx, the ONNX exporter does not" in results["products"]["notes"][-1]

    reasons, _, logs = results["eigen"]["error"].partition(". See ")
    assert reasons == (
        "cannot build eigen: "
        "through onnx, the ONNX exporter does not support the operator aten._linalg_eigh; "
        "through turbine, IREE does not support the operator aten._linalg_eigh"
    )
    assert ["_linalg_eigh" in Path(log).read_text() for log in logs.split(" and ")] == [True, True]

    chosen = cli.sweep("products.pt2", "--export=onnx", *QUICK, status=1).result
    assert chosen["cause"] == "import"


def test_a_wrong_export_in_the_users_own_environment_is_caught(cli, torch):
    environment = python_that_first_runs(
        "import sys\n"
        "if 'export' in sys.orig_argv:\n"
        "    import torch\n"
        "    real = torch.export.export\n"
        "    def export(module, *args, **options):\n"
        "        next(module.parameters()).data[0, 0] += 1\n"
        "        return real(module, *args, **options)\n"
        "    torch.export.export = export\n"
    )
    model = save_program("m", torch.nn.Linear(4, 2), torch.rand(3, 4) + 1)
    run = cli.sweep(model, f"--torch-python={environment}", *ALL_RUNTIMES[:2], *QUICK, status=1)
    assert [result["cause"] for result in run.results] == ["wrong_output"] * 2


def test_torch_has_a_deadline(cli, torch):
    environment = python_that_first_runs(
        "import sys, time\nif 'describe' in sys.orig_argv: time.sleep(600)"
    )
    model = save_program("m", lambda x: x - 7, torch.rand(3))
    flags = [f"--torch-python={environment}", "--compile-timeout=1s"]
    error = cli.sweep(model, *flags, *QUICK, status=1).result["error"]
    assert "torch did not finish in time (--compile-timeout is 1 s)" in error


@pytest.mark.slow
def test_a_program_that_changes_its_state_is_refused(torch):
    from ireebench_async.artifacts.formats.pytorch.in_torch import jobs

    model = save_program("m", torch.nn.BatchNorm1d(4).train(), torch.rand(3, 4))
    with pytest.raises(Refusal, match=r"each call changes .* in place. Export it after model.eval"):
        jobs.describe(str(model))


def test_the_extras_are_those_that_the_project_declares():
    project = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]
    for extra in extras.EXTRAS.values():
        declared = [it for it in project["optional-dependencies"][extra.name] if "s3fs" not in it]
        assert [name + versions for name, versions in extra.packages.items()] == declared
    assert not [each for each in project["dependencies"] if each.startswith(("torch", "transf"))]


def test_without_the_extra_the_launcher_installs_it_and_others_are_told_how(cli, monkeypatch):
    Path("sitecustomize.py").write_text(
        "from ireebench_async.support import extras\nextras.TORCH.packages['absent'] = '==1'"
    )
    monkeypatch.setenv("PYTHONPATH", os.getcwd())
    monkeypatch.delenv("IREEBENCH_LAUNCHER", raising=False)
    monkeypatch.delenv("IREEBENCH_EXTRAS", raising=False)
    refused = cli("hf://owner/name", status=2)
    assert f"{sys.executable} -m pip install torch==2.13.0 " in refused.stderr

    Path("bench.py").write_text("import os, sys; print(os.environ['IREEBENCH_EXTRAS'], sys.argv)")
    monkeypatch.setenv("IREEBENCH_LAUNCHER", "bench.py")
    handed_back = cli("hf://owner/name")
    assert handed_back.stdout == "torch ['bench.py', 'hf://owner/name']\n"
    assert "1 GB with torch's CPU build" in handed_back.stderr
