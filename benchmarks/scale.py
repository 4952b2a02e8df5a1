"""Start-up time, and how time and memory grow with the results in a run and in the history.

    python benchmarks/scale.py [--history-only | --runs-only]

The large runs are made of simulated results with real plans and fingerprints, so that a resume
finds them all done.
"""

import json
import statistics
import tempfile
from pathlib import Path

from dashboard_scale import show_dashboard, write_history
from measure import (
    IREEBENCH,
    argument_parser,
    first_output_time,
    measure,
    median_cost,
    private_state,
)
from msgspec.structs import replace

from ireebench_async.core.events import CaseFinished, RunFinished
from ireebench_async.record.journal import read_results
from ireebench_async.suite.suite import BUILTIN
from ireebench_async.support.files import to_json

RUN_SIZES = (10_000, 100_000)
MATMUL = BUILTIN / "matmul.mlir"


def show(name: str, arguments: list[object], env: dict[str, str]) -> None:
    print(f"{name:44}", measure([*IREEBENCH, *arguments], env), flush=True)


def only_local(work: Path) -> list[object]:
    """The flags that choose this machine alone."""
    path = work / "devices.toml"
    path.write_text('[devices.local]\ntransport = "local"\n')
    return ["--devices-file", path]


def seconds_to_first_output(work: Path, run: Path) -> float:
    argv = [*IREEBENCH, MATMUL, *only_local(work), "--launches=1", f"--out={run}"]
    cost = measure(argv, private_state(work))
    return first_output_time(run) - cost.started


def show_start_up(work: Path) -> None:
    helps = [measure([*IREEBENCH, "--help"], private_state(work)) for _ in range(9)]
    print(f"{'--help':44}", median_cost(helps))
    _cold, *warm = (seconds_to_first_output(work, work / f"warm{turn}") for turn in range(6))
    print(f"{'a warm run, until its first launch prints':44} {statistics.median(warm):6.2f} s")


def write_suite(path: Path, names: list[str]) -> Path:
    path.with_name(MATMUL.name).write_bytes(MATMUL.read_bytes())
    tables = [f'[[models]]\nname = "{name}"\nsource = "{MATMUL.name}"\n' for name in names]
    path.write_text("".join(tables))
    return path


def write_finished_run(run: Path, real_run: Path, names: list[str]) -> Path:
    """The one case of `real_run`, under each of these names."""
    request = json.loads((real_run / "run.json").read_text())
    (entry,) = request["suite"]["entries"]
    entries = [entry | {"model": entry["model"] | {"name": name}} for name in names]
    request["suite"]["entries"] = entries
    request["id"] = run.name
    run.mkdir()
    (run / "run.json").write_text(json.dumps(request))

    (sample,) = read_results(real_run)
    with (run / "events.jsonl").open("wb") as journal:
        for name in names:
            result = replace(sample, model=name, case=sample.case.replace("matmul", name))
            journal.write(to_json(CaseFinished(result, device="local")))
        journal.write(to_json(RunFinished(0)))
    return run


def show_large_run(work: Path, real_run: Path, count: int) -> None:
    env = private_state(work)
    names = [f"m{number}" for number in range(count)]
    suite = write_suite(work / f"{count}.toml", names)
    show(f"{count:,} cases: plan (--dry-run)", [suite, *only_local(work), "--dry-run"], env)

    run = write_finished_run(work / f"run{count}", real_run, names)
    show(f"{count:,} results: resume", ["--resume", run], env)
    assert b'"launched"' not in (run / "events.jsonl").read_bytes()
    show(f"{count:,} results: tail", ["tail", run], env)
    reports = [f"--{kind}={run}/r.{kind}" for kind in ("html", "markdown", "junit")]
    show(f"{count:,} results: HTML, Markdown and JUnit", ["report", run, *reports], env)


def show_large_history(work: Path, real_run: Path) -> None:
    (sample,) = read_results(real_run)
    database = work / "million.db"
    write_history(database, sample)
    env = private_state(work) | {"IREEBENCH_HISTORY": str(database)}
    size = "1,000,000 results"
    show_dashboard(env, only_local(work))
    # The first `changes` analyses every series, and the second finds that done.
    show(f"{size}: analyse all 10,000 series", ["history", "changes"], env)
    show(f"{size}: history changes", ["history", "changes"], env)
    show(f"{size}: history show", ["history", "show", "m50", "--device=d7"], env)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--history-only", action="store_true", help="leave out the large runs")
    parser.add_argument("--runs-only", action="store_true", help="leave out the large history")
    options = parser.parse_args()
    sizes = () if options.history_only else RUN_SIZES
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        show_start_up(work)
        real_run = work / "warm0"
        for count in sizes:
            show_large_run(work, real_run, count)
        if not options.runs_only:
            show_large_history(work, real_run)


if __name__ == "__main__":
    main()
