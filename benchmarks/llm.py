"""Our language model figures, beside llama-bench run by hand and a real generation loop.

    python benchmarks/llm.py [--weights f32,f16,q8_0] [--depth 0]

It needs llama-bench on the PATH. Everything runs on one thread of one core, in turns.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from measure import IREEBENCH, argument_parser

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.generation import DECODE, PREFILL
from ireebench_async.core.result import Result
from ireebench_async.record.journal import read_results

MODEL = "hf://HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = 128
GENERATE = 32
TURNS = 3


def blob(result: Result, role: str) -> str:
    assert result.recipe
    (digest,) = result.recipe.bundles[role].files.values()
    return str(Cache().blob(digest))


def generate(module: str, parameters: str, cache_shape: str, depth: str, *flags: str) -> None:
    """Each token is chosen from the last one's logits. Prints the tokens a second."""
    import iree.runtime as runtime
    import numpy as np

    runtime.flags.parse_flags(*flags)
    config = runtime.Config("local-task")
    index = runtime.ParameterIndex()
    index.load(parameters, format="irpa", mmap=False)
    weights = runtime.create_io_parameters_module(
        config.vm_instance, index.create_provider("model")
    )
    compiled = runtime.VmModule.mmap(config.vm_instance, module)
    decode = runtime.load_vm_modules(weights, compiled, config=config)[-1].decode
    shape = [int(size) for size in cache_shape.split("x")[:2]]
    cache = runtime.asdevicearray(config.device, np.zeros(shape, np.float16))
    token = 1
    for positions in (range(1), range(int(depth), int(depth) + GENERATE)):  # the first warms up
        begun = time.perf_counter()
        for position in positions:
            token = decode(np.array([[token]]), np.array([position]), cache).to_host().argmax()
    print(GENERATE / (time.perf_counter() - begun))


def by_hand(result: Result) -> dict[str, float]:
    assert result.recipe
    assert result.llm
    pinned = ["taskset", result.mask or "1"]
    depth = str(result.llm.depth)
    if result.runtime == "iree":
        flags = [arg for arg in result.recipe.args if arg.startswith("--task_")]
        files = [blob(result, "module"), blob(result, "parameters0")]
        loop = [sys.executable, __file__, "generate", *files, result.inputs[-1].type, depth, *flags]
        return {DECODE: float(subprocess.check_output([*pinned, *loop]))}
    lengths = ["-p", str(PROMPT), "-n", str(GENERATE), "-d", depth]
    command = ["llama-bench", "-m", blob(result, "model"), "-t", "1", "-r", "1", *lengths]
    printed = subprocess.check_output([*pinned, *command, "-o", "json"], stderr=subprocess.DEVNULL)
    prefill, decode = json.loads(printed)
    return {PREFILL: prefill["avg_ts"], DECODE: decode["avg_ts"]}


def ours(work: Path, turn: int, flags: list[str]) -> list[Result]:
    out = work / f"run{turn}"
    (work / "devices.toml").write_text('[devices.local]\ntransport = "local"\n')
    command = [*IREEBENCH, "run", MODEL, f"--prompt={PROMPT}", f"--generate={GENERATE}", *flags]
    command += ["--runtime=iree", "--runtime=llama.cpp", "--variant=optimized", "--threads=1"]
    env = os.environ | {"IREEBENCH_HISTORY": str(work / "history.db")}
    subprocess.run(
        [*command, "--launches=1", f"--out={out}"],
        cwd=work,
        env=env,
        check=True,
        capture_output=True,
    )
    return read_results(out)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--weights", default="f32,f16,q8_0")
    parser.add_argument("--depth", default="0")
    args = parser.parse_args()
    rates: dict[tuple[str, str, str], list[tuple[float, float | None]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for turn in range(TURNS):
            results = ours(
                Path(folder), turn, [f"--weights={args.weights}", f"--depth={args.depth}"]
            )
            for result in results:
                assert result.llm
                theirs = by_hand(result)
                label = f"{result.llm.weights}, depth {result.llm.depth}"
                label += f", error {result.output_error:.2%}"
                for metric in (PREFILL, DECODE):
                    pair = (result.metrics[metric].median, theirs.get(metric))
                    rates.setdefault((metric, label, result.runtime), []).append(pair)
    for (metric, label, runtime), pairs in sorted(rates.items()):
        own = median(rate for rate, _ in pairs)
        line = f"{metric:21} {runtime:10} {label:32} {own:7.1f}"
        if others := [rate for _, rate in pairs if rate]:
            line += f"   by hand {median(others):7.1f}  ({own / median(others) - 1:+.1%})"
        print(line)


if __name__ == "__main__":
    if sys.argv[1:2] == ["generate"]:
        generate(*sys.argv[2:])
    else:
        main()
