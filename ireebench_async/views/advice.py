"""Saying that `default` is not IREE's best, wherever a reader might take it for that."""

import re
import shlex
from collections.abc import Iterable, Sequence

from ireebench_async.core.case import DEFAULT_RUNTIME
from ireebench_async.core.result import Result
from ireebench_async.core.secrets import without_secrets
from ireebench_async.record.request import Request
from ireebench_async.views.ranking import family_of

_OPTIMISING = re.compile(r"opt-level=O[1-3]|data-tiling(?!=false)")
_MOST_SOURCES = 3


def is_unoptimised(result: Result) -> bool:
    """A ready module was compiled by others, and a user's own flags may optimise the default."""
    built_with = result.built_with
    if result.runtime != DEFAULT_RUNTIME or result.variant != "default" or not built_with:
        return False
    if result.test:  # its file has chosen its flags
        return False
    return bool(built_with.flags) and not any(map(_OPTIMISING.search, built_with.flags))


def beside_other_runtimes(results: Iterable[Result]) -> list[Result]:
    """Those that are unoptimised, and whose model another runtime ran too."""
    timed = [result for result in results if result.status == "ok"]
    contested = {family_of(each.model) for each in timed if each.runtime != DEFAULT_RUNTIME}
    return [each for each in timed if family_of(each.model) in contested and is_unoptimised(each)]


def _is_plain(request: Request | None, results: Sequence[Result]) -> bool:
    """Someone is asking how fast a model is, and may not know of variants."""
    if not request or request.plan or request.command not in ("run", "lab"):
        return False
    timed = [result for result in results if result.status == "ok"]
    return any(map(is_unoptimised, timed)) and all(each.variant == "default" for each in timed)


def _sources(request: Request | None) -> str:
    if not request or not request.sources or len(request.sources) > _MOST_SOURCES:
        return "MODEL"
    return shlex.join(map(without_secrets, request.sources))


def tuning_advice(request: Request | None, results: Sequence[Result]) -> str:
    """Empty where no reader needs it."""
    if not _is_plain(request, results) and not beside_other_runtimes(results):
        return ""
    if request and request.tune:
        return "IREE's default build is unoptimised (O0). The tuned one is from: ireebench tune"
    advice = (
        "IREE's default build is unoptimised (O0), and often several times slower than its best. "
        "Try --variant optimized"
    )
    if any(result.llm for result in results):  # the command would need its lengths too
        return advice
    return f"{advice}, or search with: ireebench tune {_sources(request)}"
