import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ireebench_async.cli.main import COMMANDS, main
from ireebench_async.testbed.phone import write
from tests.helpers import MATMUL, QUICK, REPO


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["devcies"], "Did you mean 'devices'"),
        (["--lanches=3"], "Did you mean --launches"),
        (["--launches=0"], "from 1 to 10,000"),
        (["--timeout=nan"], "not a time"),
        (["--compile-flag", "--x"], "equals sign"),
        (["--driver=local-tsak"], "Did you mean 'local-task'"),
        (["--variant=padfuze"], "Did you mean 'padfuse'"),
        (["--cores=bigg"], "Did you mean 'big'"),
        (["--threads=0"], "threads"),
        (["--tag=night"], "no device"),
        (["--devices-file=none.toml"], "none.toml: cannot be read"),
        ([str(MATMUL.with_name("matmull.mlir"))], "Did you mean 'matmul.mlir'"),
        ([str(REPO / "README.md")], "is not a model"),
        (["devices.toml"], "--devices-file"),
        ([str(MATMUL), "--input=@x.npy"], "x.npy does not exist"),
        (["--resume=."], "not a run's folder"),
        (["--iree-build=."], "found neither"),
        (["--shard=3/2"], "I/N"),
        (["huge.toml"], "the limit is 1,000,000"),
        (["typo.toml"], "typo.toml: model 1: unknown key 'input'. Did you mean 'inputs'"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(arguments, message, capsys):
    Path("huge.toml").write_text(
        f'threads = {list(range(1, 2000))}\ncores = {list(range(600))}\nmodels = ["{MATMUL}"]'
    )
    Path("typo.toml").write_text(f'[[models]]\nsource = "{MATMUL}"\ninput = "1"')
    assert main(arguments) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert printed.err.count("\n") == 1
    assert not printed.out
    assert not Path("runs").exists()


def test_a_mistyped_device_and_a_used_folder(lab, cli):
    assert "Did you mean 'local'" in cli("--device=locl", status=2).stderr
    before = cli(MATMUL, *QUICK, "--out=run", folder=Path("run")).results
    assert cli(MATMUL, "--out=run", folder=Path("run"), status=2).results == before


def test_help_before_a_command_is_that_commands_help(capsys):
    with pytest.raises(SystemExit):
        main(["help", "tune"])
    assert "--allow-precision" in capsys.readouterr().out


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"ireebench {command}" in capsys.readouterr().out


def test_the_launcher_installs_once_and_again_when_dependencies_or_extras_change(
    tmp_path, monkeypatch
):
    for name in ("bench.py", "pyproject.toml"):
        shutil.copy(REPO / name, name)
    write(Path("python"), '#!/bin/sh\necho $$ "$@"\n', 0o755)
    write(
        Path("bin/uv"),
        '#!/bin/sh\necho "$@" >>calls; mkdir -p .venv/bin; cp python .venv/bin\n',
        0o755,
    )
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.delenv("IREEBENCH_EXTRAS", raising=False)

    def installs(*arguments):
        with subprocess.Popen(
            [sys.executable, "bench.py", *arguments], stdout=-1, stderr=-1, text=True
        ) as process:
            out, err = process.communicate()
        assert out.split() == [
            str(process.pid),
            "-P",
            "-m",
            "ireebench_async",
            *arguments,
        ]  # it became the runner
        return "setting up" in err

    assert [installs("--help"), installs("devices"), installs("lab"), installs("lab")] == [
        True,
        False,
        True,
        False,
    ]
    Path("pyproject.toml").write_text("# changed")
    assert installs()
    assert Path("calls").read_text().strip().endswith("[lab]")


def test_a_built_wheel_runs_outside_the_checkout(online, tmp_path):
    build = [
        *online,
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--target=site",
        REPO,
    ]
    subprocess.run(build, check=True, capture_output=True)
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(
        ["site/bin/ireebench", "--dry-run", "--driver=local-sync"],
        env=env,
        capture_output=True,
        text=True,
    )
    assert "attention/iree/default/local-sync" in done.stdout, done.stderr
    shipped = {path.relative_to("site") for path in Path("site/ireebench_async").rglob("*")}
    assert {
        p.relative_to(REPO)
        for p in (REPO / "ireebench_async").rglob("*")
        if "__pycache__" not in p.parts
    } <= shipped


def test_the_demo_sweeps_its_own_devices(lab, cli):
    command = f"{sys.executable} -m ireebench_async {MATMUL} {' '.join(QUICK)}"
    sweep = f'{command} --devices-file "$LAB/devices.toml"'
    assert "2 ok" in cli("demo", "--phones=1", "--hosts=1", "--", "sh", "-c", sweep).stdout


def test_files_that_differ_only_in_their_extension_keep_it(cli):
    Path("b").mkdir()
    for name in ("m.mlir", "m.mlirbc", "n.mlir", "b/n.mlir"):
        Path(name).write_text("module {}")
    plan = cli("m.mlir", "m.mlirbc", "n.mlir", "--driver=local-sync", "--dry-run", "--json").json
    assert [row["case"].split("/")[0] for row in plan] == ["m.mlir", "m.mlirbc", "n"]
    assert "two models are named 'n'" in cli("n.mlir", "b/n.mlir", status=2).stderr
