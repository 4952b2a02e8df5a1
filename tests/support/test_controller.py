import os
import resource
import subprocess
from pathlib import Path

import pytest

from ireebench_async.support import controller


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("arm64-v8a", "aarch64"),
        ("armeabi-v7a", "arm"),
        ("armv7l", "arm"),
        ("AMD64\n", "x86_64"),
        ("riscv64", "riscv64"),
    ],
)
def test_each_architecture_has_one_name(name, expected):
    assert controller.canonical_arch(name) == expected


def test_a_process_is_alive_until_it_has_ended():
    ended = subprocess.Popen(["true"])
    ended.wait()
    assert controller.is_alive(os.getpid())
    assert not controller.is_alive(ended.pid)


def test_a_chosen_cache_is_made_absolute(monkeypatch):
    monkeypatch.setenv("IREEBENCH_CACHE", "here")
    assert controller.cache_root() == Path.cwd() / "here"


@pytest.mark.parametrize(
    ("limits", "changes"),
    [
        ((256, resource.RLIM_INFINITY), [(10_240, resource.RLIM_INFINITY)]),
        ((1024, 4096), [(4096, 4096)]),
        ((100_000, 200_000), []),
        ((resource.RLIM_INFINITY, resource.RLIM_INFINITY), []),
    ],
)
def test_the_limit_on_open_files_is_only_ever_raised(monkeypatch, limits, changes):
    made = []
    monkeypatch.setattr(resource, "getrlimit", lambda _: limits)
    monkeypatch.setattr(resource, "setrlimit", lambda _, new: made.append(new))
    controller.raise_open_file_limit()
    assert made == changes
