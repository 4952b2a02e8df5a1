"""The code stays as readable, and its seams as clean, as docs/architecture.md says."""

import re

import pytest

from benchmarks import style
from ireebench_async.platforms.table import PLATFORMS
from ireebench_async.runtime.table import RUNTIMES
from tests.helpers import REPO

PACKAGE = REPO / "ireebench_async"
MODULES = style.modules_in(PACKAGE)
CAPS = {
    "ternaries per 1,000": 10,
    "walruses per 1,000": 3,
    "a, b = x, y per 1,000": 1,
    "fmt: skip": 0,
    "longest module": 400,
}


def modules_matching(pattern, folder=PACKAGE):
    matching = [path for path in folder.rglob("*.py") if re.search(pattern, path.read_text())]
    return sorted(str(path.relative_to(PACKAGE)) for path in matching)


def test_the_figures_stay_under_their_caps():
    figures = style.figures(MODULES)
    assert {name: figures[name] for name, cap in CAPS.items() if figures[name] > cap} == {}


@pytest.mark.parametrize("folder", ["ireebench_async", "tests", "benchmarks"])
def test_no_statement_breaks_a_rule(folder):
    modules = style.modules_in(REPO / folder)
    assert [offence for module in modules for offence in style.offences(module)] == []


def test_the_sweep_names_no_runtime_and_no_platform():
    names = "|".join([*RUNTIMES, *PLATFORMS])
    assert modules_matching(rf"(?i)\b({names})\b", PACKAGE / "sweep") == []


def test_all_sql_is_behind_the_history():
    users = modules_matching(r"import sqlite3|\bSELECT \w|INSERT INTO")
    assert users
    assert [name for name in users if not name.startswith("record/history")] == []


@pytest.mark.parametrize("package", ["record", "sweep", "workflow", "kernel", "lab"])
def test_workflows_and_what_they_use_neither_print_nor_parse_arguments(package):
    assert modules_matching(r"(?<![\w.])print\(|argparse", PACKAGE / package) == []
