"""How a test of IREE's own suites is called: with what its file states, and no more."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from ireebench_async.artifacts.formulas import formula_files
from ireebench_async.artifacts.inputs.feed import Feed, Input, Solution
from ireebench_async.artifacts.inputs.feeding import FUNCTION_FLAG, choose_function
from ireebench_async.artifacts.inputs.specs import SHAPED_TYPE, file_in
from ireebench_async.artifacts.parameters import ARCHIVE, parameter_files
from ireebench_async.artifacts.signature import Slot
from ireebench_async.artifacts.sources import fetch
from ireebench_async.artifacts.tools import Tool
from ireebench_async.artifacts.workload import Workload
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Bundle, Case, ending_of
from ireebench_async.core.suite_test import SuiteTest
from ireebench_async.runtime.base import Order
from ireebench_async.runtime.check import Check, check_for
from ireebench_async.runtime.iree import stated_harness
from ireebench_async.runtime.iree.calling import Caller, Calling, Compiled

_NO_EXPECTED_OUTPUTS = "its file states no expected outputs"
_Spec = tuple[str, str, str]  # what comes before a file, and that file's ending and digest


async def _kept(workshop: Workshop, specs: Sequence[str]) -> list[_Spec]:
    kept = []
    for head, location in map(file_in, specs):
        digest = location and await workshop.cache.keep(
            await fetch(workshop, location, advise=False)
        )
        kept.append((head, ending_of(Path(location).name), digest))
    return kept


def _flags(flag: str, specs: Sequence[_Spec]) -> tuple[list[str], Bundle]:
    """With their files, whose endings tell the tool how to read them."""
    names = [f"{position}.{ending}" for position, (_, ending, _) in enumerate(specs)]
    files = Bundle(
        {name: digest for name, (*_, digest) in zip(names, specs, strict=True) if digest}
    )
    flags = [
        f"{flag}={head}{digest and files.path(name)}"
        for name, (head, _, digest) in zip(names, specs, strict=True)
    ]
    return flags, files


def _slots(test: SuiteTest, specs: Sequence[str]) -> list[Slot]:
    """For the record of what was fed."""
    slots = [Slot(formula.dtype, formula.shape) for formula in test.formulas]
    for spec in specs:
        if typed := SHAPED_TYPE.match(spec):
            slots.append(Slot(typed["dtype"], tuple(map(int, typed["dims"].split("x")[:-1]))))
        else:
            slots.append(Slot("as given"))
    return slots


async def _workload(
    workshop: Workshop, case: Case, compiled: Compiled, test: SuiteTest
) -> Workload:
    model = case.model
    function = choose_function(model, list(compiled.info.functions))
    made = [("@", "npy", it) for it in await formula_files(workshop, test.formulas, test.seed)]
    inputs, input_files = _flags("--input", made + await _kept(workshop, model.inputs))
    parameters, bundles = await parameter_files(workshop, model)
    for position, module in enumerate([*compiled.parts, compiled.module]):
        if module.splat_parameters:
            splats = bundles[f"splats{position}"] = Bundle({ARCHIVE: module.splat_parameters})
            parameters.append(f"--parameters=model={splats.path(ARCHIVE)}")
    if input_files.files:
        bundles["inputs"] = input_files
    fed = tuple(Input(slot, at) for at, slot in enumerate(_slots(test, model.inputs)))
    args = (FUNCTION_FLAG + function, *parameters, *inputs)
    signature = compiled.info.functions.get(function)
    return Workload(function, signature, Feed(function, signature, Solution(fed)), args, bundles)


async def _calling(workshop: Workshop, case: Case, compiled: Compiled) -> Calling:
    model = case.model
    test = model.test
    assert test
    harness = stated_harness.NAMES[test.goal]
    if test.goal == "compile":
        return Calling(Workload("", None, Feed(None, None), (), {}), None, harness)
    workload = await _workload(workshop, case, compiled, test)
    if test.goal == "check" and not test.closeness and model.expected_outputs:
        expected, files = _flags("--expected_output", await _kept(workshop, model.expected_outputs))
        bundles = workload.bundles | ({"expected": files} if files.files else {})
        workload = dataclasses.replace(workload, args=(*workload.args, *expected), bundles=bundles)
        return Calling(workload, None, stated_harness.COMPARING)

    async def check(order: Order, tool: Tool, _: Sequence[str]) -> Check | str:
        if not model.expected_outputs:
            return _NO_EXPECTED_OUTPUTS
        outputs = workload.signature.outputs if workload.signature else ()
        found = await check_for(order.workshop, order.case, tool, outputs)
        if isinstance(found, str):
            return found
        return dataclasses.replace(found, closeness=test.closeness)

    return Calling(workload, check, harness)


CALLER = Caller(_calling)
