"""Compare two models, modules, variants, runtimes or IREE builds by interleaved pairs of launches,
until it is clear."""

import os
import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from ireebench_async.cli import asked, options, values
from ireebench_async.cli.again import resumed_request
from ireebench_async.cli.dry_run import dry_run
from ireebench_async.cli.running import print_json
from ireebench_async.cli.terminal import prose, run_workflow
from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.core.secrets import without_secrets
from ireebench_async.device.selection import fits
from ireebench_async.record.request import Request
from ireebench_async.suite.suite import Suite
from ireebench_async.support.files import write_atomically
from ireebench_async.views.comment import comment
from ireebench_async.views.contrast import contrast_text
from ireebench_async.workflow.ab import Compared, ab, pair_request, resume_ab
from ireebench_async.workflow.conduct import FrontEnd
from ireebench_async.workflow.requests import SuiteOptions


def _add_side(parser: ArgumentParser, side: str) -> None:
    add = parser.add_argument_group(f"side {side.upper()} alone").add_argument
    add(f"--{side}-variant", metavar="NAME")
    add(f"--{side}-runtime", metavar="NAME")
    add(f"--{side}-build", metavar="DIR", help="its IREE build")
    repeatable = {
        "flag": ("=FLAG", "a compiler flag"),
        "run-flag": ("=FLAG", "a flag for IREE's tools"),
        "tools": ("[DEVICES=]DIR", "its runtime's programs, for all devices or for a pattern"),
    }
    for name, (metavar, purpose) in repeatable.items():
        add(
            f"--{side}-{name}",
            action="append",
            default=[],
            metavar=metavar,
            help=f"{purpose}; repeatable",
        )


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s A [B] [flags]"
    add = parser.add_argument
    add(
        "sides",
        nargs="*",
        metavar="A [B]",
        help="models, modules or suites. Without B, A is on both sides",
    )
    add("--markdown", type=values.path, metavar="FILE", help="write a comment for a pull request")
    add(
        "--fail-inconclusive",
        action="store_true",
        help="exit 1 if every measured pair is inconclusive",
    )
    options.add_resume(add)
    _add_side(parser, "a")
    _add_side(parser, "b")
    options.add_verdicts(parser)
    options.add_sweep(parser)


def _tools(typed: Sequence[str], flag: str) -> dict[str, str]:
    """By patterns of devices. The last that fits wins, so the one for all comes first."""
    by_pattern = {}
    for text in typed:
        pattern, equals, folder = text.partition("=")
        if not equals or os.path.isdir(os.path.expanduser(text)):
            pattern = "*"
            folder = text
        by_pattern[pattern] = os.path.abspath(os.path.expanduser(folder))
        if not os.path.isdir(by_pattern[pattern]):
            raise UsageError(f"{flag} {text}: no such folder.")
    return dict(sorted(by_pattern.items(), key=lambda item: item[0] != "*"))


class _Side:
    def __init__(self, args: Namespace, letter: str, source: str, shared: SuiteOptions) -> None:
        self._letter = letter
        self._source = source
        prefix = f"{letter}_"
        own = {
            name.removeprefix(prefix): value
            for name, value in vars(args).items()
            if name.startswith(prefix)
        }
        self._own = own
        lists = {"compile_flags": own["flag"], "run_flags": own["run_flag"]}
        lists |= {"variants": [own["variant"]], "runtimes": [own["runtime"]]}
        self.overrides = {key: items for key, items in lists.items() if any(items)}
        overrides = shared.overrides | self.overrides
        for key in ("compile_flags", "run_flags"):
            if key in self.overrides:
                overrides[key] = [*shared.overrides.get(key, []), *self.overrides[key]]
        self._options = SuiteOptions(overrides, own["build"] or shared.iree_build, shared.warn)

    def load(self) -> Suite:
        tools = _tools(self._own["tools"], f"--{self._letter}-tools")
        return replace(self._options.load([self._source]), tools=tools)

    @property
    def title(self) -> str:
        own = self._own
        parts = [f"{name} {own[name]}" for name in ("variant", "runtime", "build") if own[name]]
        parts += [f"tools {each}" for each in own["tools"]]
        parts += filter(None, [shlex.join([*own["flag"], *own["run_flag"]])])
        source = without_secrets(self._source)
        if parts:
            return f"{source} with {', '.join(parts)}"
        return source


def _check_patterns(request: Request, suites: Sequence[Suite]) -> None:
    for pattern in (pattern for suite in suites for pattern in suite.tools):
        if not any(fits(device, pattern) for device in request.devices):
            hint = suggest(pattern, [device.name for device in request.devices])
            raise UsageError(
                f"the tools for '{pattern}' are for none of the chosen devices. {hint}"
            )


def _resumed_request(args: Namespace) -> Request:
    of_sides = [value for name, value in vars(args).items() if name.startswith(("a_", "b_"))]
    named = [*args.sides, *filter(None, of_sides)]
    return resumed_request(Namespace(**vars(args), sources=named), "ab")


def request_for(args: Namespace) -> Request:
    if len(args.sides) > 2:
        raise UsageError("ab compares two things. For more, use `run` or `bisect`.")
    if args.markdown and args.markdown.is_dir():
        raise UsageError(f"--markdown {args.markdown}: that is a folder.")
    if args.resume:
        return _resumed_request(args)
    if not args.sides:
        raise UsageError("name a model, a module or a suite for side A, or give --resume.")
    shared = asked.suite_options(args)
    sides = [_Side(args, "a", args.sides[0], shared), _Side(args, "b", args.sides[-1], shared)]
    a, b = asked.checked([side.load() for side in sides], shared)
    for suite, side in zip((a, b), sides, strict=True):
        asked.check_overrides([suite], side.overrides)
    request = asked.request(args, "ab", b)
    _check_patterns(request, [a, b])
    return pair_request(request, a, b, (sides[0].title, sides[1].title))


async def ab_as_asked(args: Namespace, request: Request, front_end: FrontEnd) -> Compared:
    if args.resume:
        return await resume_ab(args.resume, front_end)
    return await ab(request, args.out, front_end)


def write_comment(args: Namespace, compared: Compared) -> None:
    if args.markdown:
        write_atomically(args.markdown, comment(compared.contrast, compared.outcome.conclusion))


def main(args: Namespace) -> int:
    request = request_for(args)
    if args.dry_run:
        return dry_run(request, args)
    compared = run_workflow(args, partial(ab_as_asked, args, request))
    if args.json:
        print_json(compared.comparisons)
    outcome = compared.outcome
    print(f"\n{contrast_text(compared.contrast)}\nResults: {outcome.folder.path}", file=prose(args))
    print(outcome.verdict_text, file=prose(args))
    write_comment(args, compared)
    return outcome.status
