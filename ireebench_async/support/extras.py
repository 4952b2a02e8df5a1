"""Optional extras, and how one that is missing gets installed."""

import os
import shlex
import sys
from dataclasses import dataclass

from ireebench_async.core.errors import UsageError
from ireebench_async.support.packages import package_version

_LAUNCHER = "IREEBENCH_LAUNCHER"  # bench.py leaves its own path here
_WANTED = "IREEBENCH_EXTRAS"


@dataclass(frozen=True)
class Extra:
    name: str
    packages: dict[str, str]  # with their versions, as pyproject.toml has them
    size: str
    otherwise: str = "Run"  # what leads up to the command that installs it

    @property
    def is_installed(self) -> bool:
        return all(map(package_version, self.packages))

    @property
    def install_command(self) -> str:
        """By its packages, since ireebench itself may have come from a clone or a wheel."""
        requirements = [name + versions for name, versions in self.packages.items()]
        return shlex.join([sys.executable, "-m", "pip", "install", *requirements])


TORCH = Extra(
    "torch",
    {
        "torch": "==2.13.0",
        "transformers": ">=5.27,<6",
        "onnxscript": ">=0.7",
        "iree-turbine": ">=3.9",
    },
    "1 GB with torch's CPU build, and 5.5 GB with its CUDA build, which is the default on Linux",
    "Give your own with --torch-python, or run",
)
SERVE = Extra(
    "serve", {"starlette": ">=1.11,<2", "uvicorn": ">=0.58", "plotly": ">=7.3,<8"}, "70 MB"
)
# The extra also has s3fs, which only a store on S3 needs.
LAB = Extra("lab", {"temporalio": ">=1.20", "fsspec": ">=2025.1"}, "60 MB")
EXTRAS = {extra.name: extra for extra in (TORCH, SERVE, LAB)}


def install_or_refuse(extra: Extra, user: str) -> None:
    """Under the launcher, the command starts again once that has installed it."""
    if extra.is_installed:
        return
    need = f"{user} needs {', '.join(extra.packages)}: {extra.size}."
    launcher = os.environ.get(_LAUNCHER)
    wanted = os.environ.get(_WANTED, "").replace(",", " ").split()
    if not launcher or extra.name in wanted:
        raise UsageError(f"{need} {extra.otherwise}: {extra.install_command}")
    print(f"ireebench: {need} Installing them.", file=sys.stderr, flush=True)
    environment = os.environ | {_WANTED: ",".join([*wanted, extra.name])}
    os.execve(sys.executable, [sys.executable, launcher, *sys.argv[1:]], environment)
