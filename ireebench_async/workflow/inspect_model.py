"""What a model's functions take and give, and what they would be fed."""

from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.artifacts.compiler import build_module
from ireebench_async.artifacts.fitting import describe_model
from ireebench_async.artifacts.formats.table import format_of, open_source
from ireebench_async.artifacts.inputs.feed import Feed, Input
from ireebench_async.artifacts.inputs.feeding import choose_function, feed_for, is_declared
from ireebench_async.artifacts.inputs.rule import Kind
from ireebench_async.artifacts.inputs.sizes import Dimensions
from ireebench_async.artifacts.inputs.specs import file_in
from ireebench_async.artifacts.modules import inspect_module
from ireebench_async.artifacts.signature import Function, Slot
from ireebench_async.artifacts.targets import TARGETS
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model
from ireebench_async.core.errors import CaseError


class Argument(Struct):
    name: str
    type: str  # with ? for a dynamic size
    shape: tuple[int | str, ...] | None  # with the names of those


class Fed(Struct):
    name: str
    type: str
    values: str


class FunctionReport(Struct):
    name: str
    inputs: list[Argument]
    outputs: list[Argument]
    dynamic: list[str]  # the names for --dim
    feed: list[Fed] = []
    notes: tuple[str, ...] = ()
    error: str | None = None  # why nothing can be fed


def _arguments(slots: tuple[Slot, ...], kind: str) -> list[Argument]:
    return [Argument(slot.label(at, kind), slot.type, slot.shape) for at, slot in enumerate(slots)]


def _values_in_words(fed: Input) -> str:
    rule = fed.rule
    match rule.kind:
        case Kind.GIVEN:
            return file_in(rule.spec)[1] or rule.spec
        case Kind.CONSTANT:
            return " ".join(map(str, rule.numbers))
        case Kind.BELOW:
            return f"seeded, below {rule.numbers[0]:,}"
        case Kind.COUNTING:
            return "0, 1, 2, ..."
        case Kind.TOKENS:
            return f"seeded tokens, below {rule.numbers[0]:,}"
        case Kind.EXAMPLE:
            return "the model's example"
        case Kind.POSITIVE:
            return "seeded, positive"
    return "seeded"


def _with_feed(report: FunctionReport, feed: Feed) -> FunctionReport:
    fed = [Fed(each.name, each.slot.type, _values_in_words(each)) for each in feed.inputs]
    return replace(report, feed=fed, notes=feed.solution.notes)


async def _functions(workshop: Workshop, model: Model, build: str | None) -> dict[str, Function]:
    description = await describe_model(workshop, model, build)
    functions = description.functions
    is_described = functions and all(map(is_declared, functions.values()))
    if not is_described and not format_of(model).is_compiled:  # only the compiler can tell
        module = await build_module(workshop, model, TARGETS["vmvx"].flags, build=build)
        functions = (await inspect_module(workshop, module.digest, build)).functions
    if model.function or not functions:
        name = description.aliases.get(model.function or "")
        name = name or choose_function(model, list(functions))
        return {name: functions.get(name, Function((), ()))}
    return functions


async def inspect_model(
    workshop: Workshop, model: Model, build: str | None
) -> list[FunctionReport]:
    """Raises `CaseError` for a file that cannot be read."""
    source = await open_source(workshop, model)
    reports = []
    for name, function in (await _functions(workshop, model, build)).items():
        report = FunctionReport(
            name,
            inputs=_arguments(function.inputs, "input"),
            outputs=_arguments(function.outputs, "output"),
            dynamic=list(Dimensions(function.inputs).by_name),
        )
        try:
            feed = await feed_for(workshop, model, format_of(model), source, name, function)
        except CaseError as error:
            reports.append(replace(report, error=str(error)))
        else:
            reports.append(_with_feed(report, feed))
    return reports
