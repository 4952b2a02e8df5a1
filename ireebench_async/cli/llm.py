"""Benchmark language models: prefill and decode in tokens a second, beside llama.cpp."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ireebench_async.artifacts.formats.table import format_at, is_model
from ireebench_async.artifacts.targets import OPTIMIZED
from ireebench_async.cli import options, run
from ireebench_async.core.errors import UsageError


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL ... [flags]"
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="MODEL",
        help="a transformers decoder (hf://OWNER/NAME or its folder), a .gguf, or a .vmfb or "
        ".mlir with prefill_bsN and decode_bsN; or a suite",
    )
    options.add_again(parser)
    options.add_sweep(parser)


def with_defaults(args: Namespace) -> Namespace:
    """It is `run`, with the load time, and with the best recipe for what we export."""
    if args.resume or args.rerun_failed:
        return args
    if not args.sources:
        raise UsageError("give a model, such as hf://HuggingFaceTB/SmolLM2-135M-Instruct.")
    args.is_llm = True
    args.metric = [*(args.metric or ()), "load_ns"]
    are_exported = all(_is_exported(source) for source in args.sources)
    if are_exported and not args.variant and "iree" in (args.runtime or ["iree"]):
        args.variant = [OPTIMIZED.name]
    return args


def _is_exported(source: str) -> bool:
    if Path(source).is_dir():
        return True
    return is_model(source) and not format_at(source).endings


def main(args: Namespace) -> int:
    return run.main(with_defaults(args))
