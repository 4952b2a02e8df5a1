import subprocess
from pathlib import Path

import pytest

from ireebench_async.cli.main import main

ASK = """
. ./script
COMP_WORDS=(ireebench "$@")
COMP_CWORD=$#
_shtab_ireebench
echo "${COMPREPLY[@]}"
"""


def test_bash_completes_commands_flags_choices_and_files(capsys):
    assert main(["completion", "bash"]) == 0
    Path("script").write_text(capsys.readouterr().out)
    Path("model.onnx").touch()
    offers = {
        "bis": "bisect",
        "model.onnx --vari": "--variant",
        "lab submit --sto": "--store",
        "run --clock s": "sustainable",
        "tune mo": "model.onnx",
    }
    for typed, offered in offers.items():
        asked = ["bash", "-c", ASK, "bash", *typed.split()]
        assert subprocess.check_output(asked, text=True).split() == [offered]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_the_other_shells_get_the_flags_too(shell, capsys):
    assert main(["completion", shell]) == 0
    assert "fail-inconclusive" in capsys.readouterr().out
