"""The flags for IREE's own suites. They are named as its plugins' options are."""

from argparse import ArgumentParser

from ireebench_async.cli.values import folder, word


def add_iree_suites(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("IREE's own suites (a .json file, or a folder)").add_argument
    add(
        "--markers",
        "-m",
        metavar="EXPRESSION",
        help="as pytest's -m, such as 'cpu and not quality'",
    )
    add(
        "--module-directory",
        type=folder,
        metavar="DIR",
        help="default: the nearest above each test that has its module",
    )
    add(
        "--external-file-directory",
        type=folder,
        metavar="DIR",
        help="default: the nearest test_suite_files",
    )
    add(
        "--case-directory",
        type=folder,
        metavar="DIR",
        help="that holds the cases of torch_ops or onnx_ops",
    )
    add("--backend", type=word, metavar="NAME", help="sharktank: cpu or rocm (default: both)")
    add("--sku", type=word, metavar="NAME", help="sharktank: whose goldens (default: cpu, mi300)")
    add("--chip", type=word, metavar="NAME", help="sharktank: to compile for (default gfx942)")
    add(
        "--no-golden",
        action="store_true",
        help="fail nothing for a golden or a limit: leave the verdict to the history",
    )
