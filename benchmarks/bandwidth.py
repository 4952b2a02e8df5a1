"""`ireebench peak` on this machine's CPU, beside a plain C loop over the same arrays and cores.

python benchmarks/bandwidth.py
"""

import json
import statistics
import subprocess
import tempfile
from pathlib import Path

from measure import IREEBENCH

ROUNDS = 3
FLOATS_IN_A_MIB = 1 << 18
# Takes the length of the arrays, and prints GB/s for each of 20 runs after three to warm up.
LOOP = r"""
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
  long n = atol(argv[1]);
  float *a = malloc(4 * n), *b = malloc(4 * n), *volatile out = malloc(4 * n), *c = out;
  for (long i = 0; i < n; i++) a[i] = b[i] = c[i] = i;
  for (int run = -3; run < 20; run++) {
    double start = omp_get_wtime();
    #pragma omp parallel for
    for (long i = 0; i < n; i++) c[i] = a[i] + b[i];
    if (run >= 0) printf("%f\n", 12.0 * n / (omp_get_wtime() - start) / 1e9);
  }
}
"""


def compile_loop(folder: Path) -> Path:
    loop = folder / "loop"
    command = ["cc", "-O3", "-march=native", "-fopenmp", "-xc", "-", "-o", loop]
    subprocess.run(command, input=LOOP, text=True, check=True)
    return loop


def run_peak(folder: Path) -> dict:
    command = [*IREEBENCH, "peak", "--driver=local-task", "--refresh", "--json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
    (peak,) = json.loads(done.stdout)
    return peak


def run_loop(loop: Path, buffer_mb: int) -> float:
    output = subprocess.check_output([loop, str(buffer_mb * FLOATS_IN_A_MIB)])
    return statistics.median(map(float, output.split()))


def show(name: str, rates: list[float]) -> None:
    rounds = ", ".join(f"{rate:.1f}" for rate in rates)
    print(f"{name:15} {statistics.median(rates):6.1f} GB/s  (rounds: {rounds})")


def main() -> None:
    ours = []
    theirs = []
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        loop = compile_loop(work)
        for _ in range(ROUNDS):
            peak = run_peak(work)
            ours.append(peak["p50_gbps"])
            theirs.append(run_loop(loop, int(peak["buffer_mb"])))
    show("ireebench peak", ours)
    show("C loop", theirs)
    print(f"ratio           {statistics.median(ours) / statistics.median(theirs):6.2f}")


if __name__ == "__main__":
    main()
