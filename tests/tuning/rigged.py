"""A compiler and tools whose flags have known effects, so that no test goes by real timings.

The real compiler builds each module, and the real iree-run-module gives its outputs. Flags only
change the source: its name, which tells the stand-in tool what time to report, or its arithmetic.
"""

import json
import shutil
from pathlib import Path

from ireebench_async.artifacts.toolchain import compiler_folder, runtime_folder
from ireebench_async.testbed.phone import write
from tests.helpers import tools_with

_COMPILER = """#!/bin/bash
echo "$*" >>{log}
if [ "$1" = --help-hidden ]; then
  printf '  --%s - rigged\\n' iree-rigged halve shave idle same slow wrong segv stall deep \\
    iree-llvmcpu-stack-allocation-limit iree-global-opt-demote-contraction-inputs-type
  exit
fi
[ "$1" = --version ] && exec {real} --version
source=$1; shift
us=1000 salt=0 edit= kept=()
for flag; do
  case $flag in
  --halve) us=$((us / 2));;
  --shave) us=$((us * 8 / 10));;
  --idle) salt=1;;
  --same) ;;
  --slow) us=$((us * 3));;
  --wrong) us=1 edit=s/addf/mulf/;;
  --segv) echo 'Stack dump:' >&2; kill -SEGV $$;;
  --stall) [ -e {log}.go-on ] || exec sleep 600;;
  --deep)
    us=$((us / 4))
    [[ $* = *limit=1048576* ]] || {{ echo 'error: exceeded stack allocation limit' >&2; exit 1; }};;
  --iree-llvmcpu-stack-allocation-limit=*) ;;
  *demote-contraction*) us=$((us / 10)) edit='s/1.000/1.01/';;
  *) kept+=("$flag");;
  esac
done
sed "s/standin_0_1000_0_0/standin_0_${{us}}_0_$salt/; $edit" "$source" | {real} - "${{kept[@]}}"
"""
_RUN_FLAGS = """case $* in
*--crash*) kill -SEGV $$;;
*--hang*) exec sleep 600;;
esac"""


def model(name="net", size=8):
    kind = f"tensor<{size}xf32>"
    write(
        Path(f"{name}.mlir"),
        f"module @standin_0_1000_0_0 {{ func.func @main(%a: {kind}, %b: {kind}) -> {kind} {{\n"
        f"  %one = arith.constant dense<1.000> : {kind}\n"
        f"  %sum = arith.addf %a, %b : {kind}\n"
        f"  %r = arith.divf %sum, %one : {kind}\n  return %r : {kind}\n}} }}\n",
    )
    return f"{name}.mlir"


def tools(script="", folder="tools"):
    """`script` runs before each timed launch."""
    path = tools_with(f"{script}\n{_RUN_FLAGS}", folder=folder)
    shutil.copy(runtime_folder() / "iree-run-module", Path(path, "real-run"))
    runner = (
        "#!/bin/sh\nfor word; do shift; case $word in --crash | --hang | --fluke) ;; "
        '*) set -- "$@" "$word";; esac; done\nexec "${0%/*}/real-run" "$@"\n'
    )
    write(Path(path, "iree-run-module"), runner, 0o755)
    return path


def module_takes(microseconds):
    """As a shell's condition, for the script of `tools`."""
    find = "for word; do case $word in --module=*) module=${word#*=};; esac; done"
    return f'{find}; grep -q standin_0_{microseconds}_ "$module"'


def use_locally(tools_folder):
    with open("devices.toml", "a") as file:
        file.write(f'tools = "{tools_folder}"\n')


def flags(*choices, recipe=()):
    """For `tune`, with a knob for each choice. Of the shipped space, only the cures are left."""
    script = _COMPILER.format(
        real=compiler_folder() / "iree-compile", log=Path("compiles").absolute()
    )
    write(Path("build/iree-compile"), script, 0o755)
    lines = [f"knobs.k{at}.choices = {json.dumps([each])}" for at, each in enumerate(choices)]
    lines += ["knobs.allocator.choices = []", f"recipes.mine.flags = {json.dumps(list(recipe))}"]
    Path("space.toml").write_text("\n".join(lines))
    placed = ["--driver=local-task", "--threads=1", "--launches=6", "--cooldown=0"]
    return ["--iree-build=build", "--space=space.toml", *placed]
