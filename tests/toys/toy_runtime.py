"""Runs `.toy` models with awk. Its time is made up: a microsecond for each unit of the factor.

Copy this to runtime/toy.py, and add the line `"toy",` to the table there.
"""

from ireebench_async.artifacts.formats.table import open_source
from ireebench_async.core.case import Recipe
from ireebench_async.runtime import peers
from ireebench_async.runtime.base import Harness, Prepared, Runtime


def read(done):
    words = peers.printed_by(done).split()
    nanoseconds = float(words[1]) if words[:1] == ["took"] and words[1:] else None
    return peers.plausible_timing(nanoseconds, done)


class Toy(Runtime):
    name = "toy"
    formats = ("toy",)
    harnesses = {"toy": Harness("awk", timing_flags=lambda settings: [], read=read)}

    async def prepare(self, order):
        source = await open_source(order.workshop, order.case.model)
        model = await order.workshop.cache.bundle({"model.toy": source.path})
        recipe = Recipe(
            harness="toy",
            tool=("awk",),
            args=('{ print "took", $1 * 1000 }', model.path("model.toy")),
            bundles={"model": model},
            cpus=order.case.cpus,
        )
        return Prepared(recipe, check="awk gives no outputs")


RUNTIME: Runtime = Toy()
