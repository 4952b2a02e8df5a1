"""Promises about the project as a whole."""

import ast
import re
import shlex
import subprocess
import sys

import pytest

from ireebench_async.cli.main import COMMANDS
from ireebench_async.core.case import Model
from ireebench_async.core.device import Device
from ireebench_async.core.matrix import Matrix
from ireebench_async.core.result import Result
from tests.helpers import REPO


def test_no_package_imports_against_the_documented_order():
    order = re.findall(r"(?m)^\| `(\w+)/` \|", (REPO / "docs/architecture.md").read_text())
    assert set(order) == {path.parent.name for path in REPO.glob("ireebench_async/*/__init__.py")}
    for path in REPO.glob("ireebench_async/*/**/*.py"):
        package = path.relative_to(REPO).parts[1]
        modules = [
            node.module
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.ImportFrom) and not node.level
        ]
        imported = {name.split(".")[1] for name in modules if name.startswith("ireebench_async.")}
        assert imported <= set(order[: order.index(package) + 1]), path


def test_every_file_with_tests_is_collected():
    """pytest passes over some folders by their names, such as `build`, without a word."""
    listing = subprocess.run(
        [sys.executable, "-m", "pytest", "--collect-only", "-q"],
        cwd=REPO,
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    with_tests = {
        str(path.relative_to(REPO))
        for path in REPO.glob("tests/**/*.py")
        if re.search(r"(?m)^(async )?def test_", path.read_text())
    }
    assert len(with_tests) > 20
    assert {name for name in with_tests if name not in listing} == set()


def test_every_command_in_the_docs_uses_flags_that_exist(capsys):
    from ireebench_async.cli.main import main

    text = "\n".join(
        path.read_text() for path in [REPO / "README.md", *REPO.glob("docs/*.md")]
    ).replace("\\\n", " ")
    lines = re.findall(r"(?m)^(?:ireebench|python bench\.py) (.*)", text)
    assert len(lines) > 30
    for line in lines:
        words = shlex.split(line.partition(" -- ")[0], comments=True)
        nested = words[0] in ("history", "kernel", "lab", "legacy", "tools")
        with pytest.raises(SystemExit):
            main([*(words[: 1 + nested] if words[0] in COMMANDS else ["run"]), "--help"])
        known = set(re.findall(r"--[\w-]+", capsys.readouterr().out))
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line


@pytest.mark.parametrize(
    ("page", "structs"), [("devices", [Device]), ("suites", [Model, Matrix]), ("results", [Result])]
)
def test_every_stored_field_is_documented(page, structs):
    documented = set(re.findall(r"`(\w+)`", (REPO / f"docs/{page}.md").read_text()))
    documented |= {"name", "varied", "test"}  # `dims` and IREE's own files set the last two
    assert {name for struct in structs for name in struct.__struct_fields__} - documented == set()
