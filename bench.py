#!/usr/bin/env python3
"""Run ireebench from a clone: set up `.venv` when needed, then become the runner.

An old Python must get as far as the version check, so newer annotations are in quotes.
"""

import fcntl
import hashlib
import os
import shutil
import sys

ROOT = os.path.dirname(os.path.abspath(__file__))
VENV = os.path.join(ROOT, ".venv")
PYTHON = os.path.join(VENV, "bin", "python")
STAMP = os.path.join(VENV, "ireebench-installed")
TORCH = "torch"  # the extra


def dependencies_digest() -> str:
    # The path counts too: an editable install points at the folder that it was made in.
    with open(os.path.join(ROOT, "pyproject.toml"), "rb") as file:
        return hashlib.sha256(os.fsencode(ROOT) + file.read()).hexdigest()


def installed() -> "list[str]":
    """The digest that `.venv` was set up for, then its extras."""
    if not (os.path.exists(STAMP) and os.path.exists(PYTHON)):
        return []
    with open(STAMP) as file:
        return file.read().split()


def is_current(extras: "set[str]") -> bool:
    stamp = installed()
    return stamp[:1] == [dependencies_digest()] and extras <= set(stamp[1:])


def pip_command(project: str) -> "list[str]":
    return [PYTHON, "-m", "pip", "install", "-q", "--disable-pip-version-check", "-e", project]


def install_commands(uv: "str | None", extras: "set[str]") -> "list[list[str]]":
    """What makes `.venv`, unless it is usable already, and what fills it."""
    project = ROOT
    if extras:
        project += f"[{','.join(sorted(extras))}]"
    is_usable = os.path.exists(PYTHON)
    if uv:
        create = [uv, "venv", "-q", "--allow-existing", "--python", sys.executable, VENV]
        fill = [uv, "pip", "install", "-q", "--compile-bytecode", "--python", PYTHON, "-e", project]
    else:
        create = [sys.executable, "-m", "venv", VENV]
        fill = pip_command(project)
        # One that uv made has no pip.
        is_usable = is_usable and os.path.exists(os.path.join(VENV, "bin", "pip"))
    if is_usable:
        return [fill]
    return [create, fill]


def install(extras: "set[str]") -> None:
    # Imported here, since every start would pay for them.
    import compileall
    import subprocess

    uv = shutil.which("uv")
    installer = "uv" if uv else "pip"
    size = "about 1 GB"
    commands = install_commands(uv, extras - {TORCH})
    if TORCH in extras:
        size = "2 to 7 GB with torch"
        # With pip, whose settings are where people name the index of their own build of torch.
        commands.append(pip_command(f"{ROOT}[{TORCH}]"))
    print(f"ireebench: setting up {VENV} with {installer} ({size}, once)", file=sys.stderr)
    for command in commands:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr)
        if done.returncode:
            line = " ".join(command)
            sys.exit(f"ireebench: set-up failed at `{line}`. Fix the cause above and run again.")
    # Python does this by itself, unless PYTHONDONTWRITEBYTECODE is set. Without it every start
    # takes twice as long.
    compileall.compile_dir(os.path.join(ROOT, "ireebench_async"), quiet=2)
    with open(STAMP, "w") as file:
        file.write(" ".join([dependencies_digest(), *sorted(extras)]))


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (an old Python must get this far)
        sys.exit(f"ireebench needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    extras = set(os.environ.get("IREEBENCH_EXTRAS", "").replace(",", " ").split())
    if sys.argv[1:2] == ["lab"] or (
        sys.argv[1:2] == ["serve"] and "--server" in " ".join(sys.argv)
    ):
        extras.add("lab")
    if not is_current(extras):
        with open(VENV + ".lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not is_current(extras):  # another start may have done it while this one waited
                install(extras | set(installed()[1:]))
    # The runner comes back here when it finds that a model needs an extra.
    os.environ["IREEBENCH_LAUNCHER"] = os.path.abspath(__file__)
    os.execv(PYTHON, [PYTHON, "-P", "-m", "ireebench_async", *sys.argv[1:]])


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
