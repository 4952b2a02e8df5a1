"""Seeded weights in pieces, as ireebench makes them, beside a whole array, as IREE's plugin has."""

import filecmp
import os
import sys
import tempfile
from pathlib import Path

from measure import argument_parser, measure

IN_PIECES = """
from ireebench_async.artifacts.random_weights import make_random_weights
make_random_weights("model.mlir", 42, "pieces.irpa")
"""
WHOLE = """
import sys, iree.runtime, numpy
index = iree.runtime.ParameterIndex()
index.add_buffer("w", numpy.random.default_rng(42).normal(0, 0.01, int(sys.argv[1])).astype("f2"))
index.create_archive_file("whole.irpa")
"""


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    count = parser.parse_args().megabytes * 500_000
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        parameter = f'#stream.parameter.named<"w"> : tensor<{count}xf16>'
        Path("model.mlir").write_text(f"util.global private @w = {parameter}")
        for name, code in (("in pieces", IN_PIECES), ("whole", WHOLE)):
            print(f"{name:<10} {measure([sys.executable, '-c', code, count], {})}")
        print("the same bytes:", filecmp.cmp("pieces.irpa", "whole.irpa", shallow=False))


if __name__ == "__main__":
    main()
