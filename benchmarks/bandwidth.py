"""`ireebench peak` on this machine's CPU, beside a plain C loop over the same arrays and cores.

python benchmarks/bandwidth.py
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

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


def main() -> None:
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        loop = Path(folder, "loop")
        subprocess.run(
            ["cc", "-O3", "-march=native", "-fopenmp", "-xc", "-", "-o", loop],
            input=LOOP,
            text=True,
            check=True,
        )
        for _ in range(3):
            command = [
                sys.executable,
                "-m",
                "ireebench_async",
                "peak",
                "--driver=local-task",
                "--refresh",
                "--json",
            ]
            (peak,) = json.loads(
                subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
            )
            ours.append(peak["p50_gbps"])
            rates = subprocess.check_output([loop, str(int(peak["buffer_mb"]) << 18)]).split()
            theirs.append(statistics.median(map(float, rates)))
    for name, rates in (("ireebench peak", ours), ("C loop", theirs)):
        print(
            f"{name:15} {statistics.median(rates):6.1f} GB/s  (rounds: {', '.join(f'{rate:.1f}' for rate in rates)})"
        )
    print(f"ratio           {statistics.median(ours) / statistics.median(theirs):6.2f}")


if __name__ == "__main__":
    main()
