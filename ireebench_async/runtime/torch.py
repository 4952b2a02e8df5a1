"""PyTorch, eager, on this machine's CPU: the model as its author runs it."""

from pathlib import Path

from msgspec.structs import replace

from ireebench_async.artifacts.formats.pytorch import environment
from ireebench_async.artifacts.formats.pytorch.base import PyTorchFormat
from ireebench_async.artifacts.formats.pytorch.calling import OFFLINE
from ireebench_async.artifacts.formats.table import format_of, open_source
from ireebench_async.artifacts.tools import Tool
from ireebench_async.core.errors import Unsupported
from ireebench_async.runtime import peers, wheel_timer
from ireebench_async.runtime.base import Order, Prepared, Runtime
from ireebench_async.runtime.check import check_for
from ireebench_async.runtime.provenance import run_by

# wheel_timer.py, with a `load` for torch. Its first argument is the folder with our scripts.
_TIMER = """
import sys
sys.path[0] = sys.argv.pop(1)
import wheel_timer

def load(args):
    import torch
    from in_torch import jobs, sites, tensors
    torch.set_num_threads(args.threads)
    torch.set_grad_enabled(False)
    if args.site:
        sites.import_torchvision()
    names = [text.partition("=")[0] for text in args.input]
    inputs = [tensors.read(text.partition("=")[2]) for text in args.input]
    module = jobs.module_for(args.model, names)
    return lambda: module(*inputs), lambda: map(tensors.as_bytes, module(*inputs))

wheel_timer.load = load
wheel_timer.main()
"""


class Torch(Runtime):
    name = "torch"
    formats = ("pt2", "transformers")
    harnesses = {peers.WHEEL_NAME: peers.WHEEL}

    async def prepare(self, order: Order) -> Prepared:
        if order.device.transport != "local":
            raise Unsupported("torch is only timed on this machine")
        workshop = order.workshop
        model = order.case.model
        model_format = format_of(model)
        assert isinstance(model_format, PyTorchFormat)
        files = await peers.gather_files(order)
        caller = await model_format.caller(workshop, model, await open_source(workshop, model))
        versions = caller.environment.versions

        timer = Path(wheel_timer.__file__)
        scripts = await workshop.cache.bundle({timer.name: timer, **environment.scripts()})
        bundles = {"tool": scripts}
        argv = [caller.environment.python, "-B", "-c", _TIMER, scripts.path("")]
        argv.append(f"--version={','.join(versions.values())}")
        if site := await caller.site():
            bundles["site"] = site
            argv += [f"--site={site.path(name)}" for name in site.files]
        tool = Tool(tuple(argv), bundles, "python")

        arguments = [f"--threads={order.case.threads}", f"--model={files.model_path}"]
        fed = zip(files.signature.inputs, files.values, files.input_paths, strict=True)
        arguments += [f"--input={slot.name}={value.spec(path)}" for slot, value, path in fed]
        recipe = peers.recipe_for(order, peers.WHEEL_NAME, tool, files, arguments)
        check = None
        if order.verify:
            outputs = files.signature.outputs
            check = await check_for(workshop, order.case, tool, outputs, delegate="cpu")
        provenance = run_by(files.provenance, versions["torch"])
        return Prepared(replace(recipe, env=OFFLINE), check, provenance=provenance)


RUNTIME: Runtime = Torch()
