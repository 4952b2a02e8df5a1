"""Start-up time, and how time and memory grow from 10,000 results in a run to 100,000, and to a million in the history.

    python benchmarks/scale.py

The large runs are made of simulated results with real plans and fingerprints, so that a resume finds them all done.
"""

import json
import random
import tempfile
from pathlib import Path

from measure import IREEBENCH, measure, median_cost
from msgspec.structs import replace

from ireebench_async.core.events import CaseFinished, RunFinished
from ireebench_async.core.result import Interval
from ireebench_async.record.history import RunRecord, open_history
from ireebench_async.record.journal import read_results
from ireebench_async.suite.suite import BUILTIN
from ireebench_async.support.files import to_json


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        env = {"IREEBENCH_CACHE": f"{work}/cache", "IREEBENCH_HISTORY": f"{work}/history.db"}
        (work / "devices.toml").write_text('[devices.local]\ntransport = "local"\n')
        here = ["--devices-file", work / "devices.toml"]

        def show(name: str, *arguments: object) -> None:
            print(f"{name:44}", measure([*IREEBENCH, *arguments], env), flush=True)

        print(
            f"{'--help':44}", median_cost([measure([*IREEBENCH, "--help"], env) for _ in range(9)])
        )
        delays = []
        for turn in range(6):
            cost = measure(
                [
                    *IREEBENCH,
                    BUILTIN / "matmul.mlir",
                    *here,
                    "--launches=1",
                    f"--out={work}/warm{turn}",
                ],
                env,
            )
            events = map(json.loads, (work / f"warm{turn}/events.jsonl").read_text().splitlines())
            delays.append(next(e["time"] for e in events if e["event"] == "output") - cost.started)
        print(f"{'a warm run, until its first launch prints':44} {sorted(delays[1:])[2]:6.2f} s")

        (sample,) = read_results(work / "warm0")
        for count in (10_000, 100_000):
            suite, run = work / f"{count}.toml", work / f"run{count}"
            suite.write_text(
                "".join(
                    f'[[models]]\nname = "m{n}"\nsource = "matmul.mlir"\n' for n in range(count)
                )
            )
            (work / "matmul.mlir").write_bytes((BUILTIN / "matmul.mlir").read_bytes())
            show(f"{count:,} cases: plan (--dry-run)", suite, *here, "--dry-run")
            request = json.loads((work / "warm0/run.json").read_text())
            (entry,) = request["suite"]["entries"]
            request["suite"]["entries"] = [
                entry | {"model": entry["model"] | {"name": f"m{n}"}} for n in range(count)
            ]
            run.mkdir()
            (run / "run.json").write_text(json.dumps(request | {"id": run.name}))
            with (run / "events.jsonl").open("wb") as journal:
                for n in range(count):
                    result = replace(
                        sample, model=f"m{n}", case=sample.case.replace("matmul", f"m{n}")
                    )
                    journal.write(to_json(CaseFinished(result, device="local")))
                journal.write(to_json(RunFinished(0)))
            show(f"{count:,} results: resume", "--resume", run)
            assert b'"launched"' not in (run / "events.jsonl").read_bytes()
            show(f"{count:,} results: tail", "tail", run)
            show(
                f"{count:,} results: HTML, Markdown and JUnit",
                "report",
                run,
                *(f"--{k}={run}/r.{k}" for k in ("html", "markdown", "junit")),
            )

        env["IREEBENCH_HISTORY"], rng, bare = (
            f"{work}/million.db",
            random.Random(0),
            replace(sample, recipe=None),
        )
        with open_history(work / "million.db") as history:
            for night in range(100):
                times = (
                    rng.gauss(1e6, 2e4) * (1.1 if n % 100 == 0 and night > 60 else 1)
                    for n in range(10_000)
                )
                results = (
                    replace(bare, case=f"m{n}", latency_ns=Interval(t, t, t))
                    for n, t in enumerate(times)
                )
                history.add(RunRecord(f"n{night}", night, "run", f"c{night}", "", results, {}))
        show("1,000,000 results: analyse all 10,000 series", "history", "changes")
        show("1,000,000 results: history changes", "history", "changes")
        show("1,000,000 results: history show", "history", "show", "m500")


if __name__ == "__main__":
    main()
