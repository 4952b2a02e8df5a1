"""What `tune` and `--variant optimized` gain, on one thread of this machine.

    python benchmarks/tuning.py [--budget 5m] [--only NAME ...] [--keep DIR]
    python benchmarks/tuning.py --optuna [--budget 2m] [--only NAME ...]

Each of nine models is run once, so that its download and export are no part of the budget, and is
tuned. Then its default, `optimized`, the saved suite and a peer are run again, with their launches
in turns, and all figures but the claim come from that run. It takes about an hour, and exits 1 if a
goal is missed. The four small models are read from ../shared/data.

With --optuna (`pip install optuna`), Optuna's TPE sampler also searches each small model: the same
space, recipes, races, budget and closing, each from an empty cache.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import tomlkit
from measure import IREEBENCH, argument_parser, private_state

from ireebench_async.analysis.paired import judge
from ireebench_async.core.result import Ratio
from ireebench_async.core.text import latency
from ireebench_async.views.table import table

DATA = Path(__file__).parents[2] / "shared/data/models"
THE_SIX = {
    "resnet-50": {"source": "hf://microsoft/resnet-50"},
    "dinov2-small": {"source": "hf://facebook/dinov2-small"},
    "MiniLM": {
        "source": "hf://sentence-transformers/all-MiniLM-L6-v2",
        "dims": {"sequence_length": 128},
    },
    "distilgpt2": {"source": "hf://distilbert/distilgpt2", "dims": {"sequence_length": 64}},
    "whisper-tiny": {"source": "hf://openai/whisper-tiny", "dims": {"decoder_sequence_length": 8}},
    "small-resnet": {"source": f"{DATA}/pretrainedResnet.onnx"},
}
TFLITE = {
    "small-resnet-lite": {"source": f"{DATA}/pretrainedResnet.tflite"},
    "kws": {"source": f"{DATA}/kws_ref_model.tflite"},
    "vww": {"source": f"{DATA}/vww_96_int8.tflite"},
}
MODELS = THE_SIX | TFLITE
SMALL = ("small-resnet", *TFLITE)
LEAST_TUNED_SPEEDUP = 2.5
MOST_OVER_ONNX_RUNTIME = 1.6
LEAST_OPTIMIZED_SPEEDUP = 1.8
WITH_OPTUNA = [sys.executable, str(Path(__file__).with_name("tuning_with_optuna.py"))]
_SLOW_NS = 100e6


class Folder:
    """For one model's runs."""

    def __init__(self, path: Path, name: str) -> None:
        self.path = path / name
        self.path.mkdir(parents=True)
        self.peer = "litert" if name in TFLITE else "onnxruntime"
        model = {"name": name, "threads": [1], "runtimes": ["iree", self.peer], **MODELS[name]}
        self.write("model.toml", model)
        self.write("rivals.toml", model | {"variants": ["default", "optimized"]})

    def write(self, name: str, model: dict) -> None:
        (self.path / name).write_text(tomlkit.dumps({"models": [model]}))

    def ask(self, argv: list[str], out: str, env: dict[str, str] | None = None) -> list[dict]:
        argv = [*argv, "--json", f"--out={out}", "--history=history.db"]
        with (self.path / f"{out}.log").open("w") as log:
            done = subprocess.run(
                argv,
                cwd=self.path,
                env=os.environ | (env or {}),
                stdout=subprocess.PIPE,
                stderr=log,
            )
        if not done.stdout:
            sys.exit((self.path / f"{out}.log").read_text()[-2000:])
        return json.loads(done.stdout)

    def tune(self, budget: str, out: str, program=IREEBENCH, env=None) -> dict:
        argv = [*program, "tune", "model.toml", f"--budget={budget}", f"--save={out}.toml"]
        answer = self.ask(argv, out, env)[0]  # the CPU's comes before any GPU's
        if answer["status"] == "failed":
            sys.exit(f"{self.path.name} was not tuned: {answer['error']}")
        return answer

    def run_in_turns(self, suites: list[str], default_ns: float) -> dict[str, dict]:
        """The results on the CPU, by variant or peer."""
        counts = ["--launches=30"]
        if default_ns > _SLOW_NS:
            counts = ["--launches=10", "--repetitions=1"]
        results = self.ask([*IREEBENCH, "run", *suites, *counts], "again")
        return {
            result["variant"] if result["runtime"] == "iree" else "peer": result
            for result in results
            if not result["gpu"]
        }


def ratio_of(result: dict, other: dict) -> Ratio:
    times = ([launch["latency_ns"] for launch in each["launches"]] for each in (other, result))
    return judge(*times, sequential=False)[1]


def interval(ratio: Ratio) -> str:
    return f"{ratio.estimate:.3f} [{ratio.low:.3f}, {ratio.high:.3f}]"


@dataclass
class Row:
    name: str
    answer: dict
    again: dict[str, dict]

    def is_verified(self, build: str) -> bool:
        return self.again[build]["status"] == "ok" and bool(self.again[build]["verified"])

    def ratio(self, build: str, other: str) -> Ratio:
        return ratio_of(self.again[build], self.again[other])

    @property
    def claim(self) -> Ratio:
        return Ratio(**self.answer["ratio"])

    @property
    def claim_holds(self) -> bool:
        """The two intervals overlap."""
        again = self.ratio("tuned", "default")
        return again.low <= self.claim.high and self.claim.low <= again.high

    @property
    def cells(self) -> list[object]:
        medians = (
            self.again[each]["latency_ns"] for each in ("default", "optimized", "tuned", "peer")
        )
        times = [latency(each["median"]) if each else "failed" for each in medians]
        again = interval(self.ratio("tuned", "default"))
        counts = f"{self.answer['tried']} ({len(self.answer['failures'])})"
        return [self.name, *times, interval(self.claim), again, counts]


def goals(rows: list[Row]) -> dict[str, bool]:
    """Each in words, with whether it is met."""
    unverified = [row.name for row in rows if not all(map(row.is_verified, ("optimized", "tuned")))]
    slower = [row.name for row in rows if row.ratio("tuned", "default").low > 1]
    broken = [row.name for row in rows if not row.claim_holds]
    met = {
        f"optimized or tuned not verified: {', '.join(unverified) or 'none'}": not unverified,
        f"tuned slower than default: {', '.join(slower) or 'none'}": not slower,
        f"claims that did not hold: {', '.join(broken) or 'none'}": not broken,
    }
    six = [row for row in rows if row.name in THE_SIX and row.name not in unverified]
    if len(six) < len(THE_SIX):
        return met | {"the geometric means need all of the six": False}

    def mean(build: str, other: str) -> float:
        return geometric_mean(row.ratio(build, other).estimate for row in six)

    tuned = mean("default", "tuned")
    optimized = mean("default", "optimized")
    over_peer = mean("tuned", "peer")
    return met | {
        f"tuned is {tuned:.2f}x faster than default": tuned >= LEAST_TUNED_SPEEDUP,
        f"tuned takes {over_peer:.2f}x ONNX Runtime's time": over_peer <= MOST_OVER_ONNX_RUNTIME,
        f"optimized is {optimized:.2f}x faster than default": optimized >= LEAST_OPTIMIZED_SPEEDUP,
    }


def measure_gains(work: Path, names: list[str], budget: str) -> int:
    rows = []
    for name in names:
        folder = Folder(work, name)
        folder.ask([*IREEBENCH, "run", "model.toml", "--launches=1"], "first")
        answer = folder.tune(budget, "tuned")
        again = folder.run_in_turns(["rivals.toml", "tuned.toml"], answer["default_ns"])
        rows.append(Row(name, answer, again))
        print(*rows[-1].cells, sep="  ")
        print("   ", *(each["choice"] for each in answer["worth"]), flush=True)
    header = ["model", "default", "optimized", "tuned", "peer", "claim", "again", "tried (failed)"]
    print(f"\n{table(header, (row.cells for row in rows), right=header[1:5])}\n")
    outcomes = goals(rows)
    for words, is_met in outcomes.items():
        print(f"{'met   ' if is_met else 'MISSED'}  {words}")
    return 0 if all(outcomes.values()) else 1


def compare_searches(work: Path, names: list[str], budget: str) -> int:
    ratios = []
    for name in names:
        folder = Folder(work, name)
        answers = {}
        for search, program in (("ours", IREEBENCH), ("optuna", WITH_OPTUNA)):
            own_cache = private_state(folder.path / f"{search}-state")
            answers[search] = folder.tune(budget, search, program, own_cache)
            suite = folder.path / f"{search}.toml"
            # Each winner's variant gets its search's name, so that both can be in one run.
            suite.write_text(re.sub(r'(?<=[."])tuned(?=[]"])', search, suite.read_text()))
        again = folder.run_in_turns(["ours.toml", "optuna.toml"], 0)
        ratios.append(ratio_of(again["optuna"], again["ours"]))
        counts = [f"{search} tried {answer['tried']}" for search, answer in answers.items()]
        print(f"{name}: Optuna's winner over ours {interval(ratios[-1])};", *counts, flush=True)
    print(f"In the geometric mean: {geometric_mean(ratio.estimate for ratio in ratios):.2f}")
    return 0


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--budget", help="for each model (default 5m, or 2m with --optuna)")
    parser.add_argument("--only", nargs="+", choices=list(MODELS), metavar="NAME")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the runs there")
    parser.add_argument("--optuna", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.keep or Path(scratch)).absolute()
        if options.optuna:
            return compare_searches(work, options.only or list(SMALL), options.budget or "2m")
        return measure_gains(work, options.only or list(MODELS), options.budget or "5m")


if __name__ == "__main__":
    sys.exit(main())
