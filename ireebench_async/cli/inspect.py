"""Show a model's functions, their inputs, outputs and dynamic dimensions, and what they would be
fed."""

import sys
from argparse import ArgumentParser, Namespace

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.cli import asked, options
from ireebench_async.cli.running import print_answer, run_async
from ireebench_async.core.errors import CaseError, UsageError
from ireebench_async.core.status import failed_if
from ireebench_async.core.text import printable
from ireebench_async.views.table import table
from ireebench_async.workflow.inspect_model import Argument, FunctionReport, inspect_model


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("sources", nargs=1, metavar="MODEL", help="or a suite, with --only")
    parser.add_argument("--iree-build", metavar="DIR", help="for MLIR that only it can read")
    options.add_torch_python(parser.add_argument)
    options.add_choice(parser)
    options.add_inputs(parser)
    options.add_json(parser)


def _declared(argument: Argument) -> str:
    """With the names of its dynamic dimensions."""
    names = [dim for dim in argument.shape or () if isinstance(dim, str) and dim != "?"]
    if not names:
        return argument.type
    return f"{argument.type}  [{', '.join(map(str, argument.shape or ()))}]"


def _text(function: FunctionReport) -> str:
    fed = {each.name: [each.type, each.values] for each in function.feed}
    rows = [
        ["input", each.name, _declared(each), *fed.get(each.name, ["", ""])]
        for each in function.inputs
    ]
    rows += [["output", each.name, _declared(each), "", ""] for each in function.outputs]
    lines = [
        f"function {function.name}",
        table(["", "name", "type", "fed as", "values"], rows, indent="  "),
    ]
    if function.dynamic:
        lines.append(f"  Dynamic dimensions, for --dim: {', '.join(function.dynamic)}.")
    lines += [f"  {note}." for note in function.notes]
    if function.error:
        lines.append(f"  It cannot be fed: {function.error}.")
    return "\n".join(filter(None, lines))


def main(args: Namespace) -> int:
    suite = asked.suite(args)
    models = [entry.model for entry in suite.entries]
    if len({(model.name, model.shape) for model in models}) > 1:
        raise UsageError("inspect shows one model at one size. Choose with --only, or --dim.")
    workshop = Workshop(say=lambda text: print(printable(text), file=sys.stderr))
    try:
        functions = run_async(lambda: inspect_model(workshop, models[0], suite.iree_build))
    except CaseError as error:
        raise UsageError(f"{error}.") from None
    text = "\n\n".join(map(_text, functions))
    print_answer({"functions": functions}, printable(text), as_json=args.json)
    # Only what the user gave can be wrong. That nothing can be made up is an answer.
    is_asked = models[0].inputs or models[0].dims
    return failed_if(is_asked and all(function.error for function in functions))
