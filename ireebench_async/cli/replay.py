"""Repeat a stored result with the same bytes, flags, cores and settings."""

from argparse import ArgumentParser, Namespace

from msgspec.structs import replace

from ireebench_async.cli import options, values
from ireebench_async.cli.running import print_json
from ireebench_async.cli.sweeping import conduct, print_summary, prose, remember
from ireebench_async.core.case import Group
from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.core.limits import MAX_LAUNCHES
from ireebench_async.core.text import latency, printable
from ireebench_async.device.inventory import load_inventory
from ireebench_async.device.selection import workstations
from ireebench_async.record.journal import read_results
from ireebench_async.record.request import read_request
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.record.trends import is_selected
from ireebench_async.workflow.compare import fixed_planner, stored_case, unpooled
from ireebench_async.workflow.run import execute


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=values.path, metavar="DIR")
    add(
        "case",
        metavar="CASE",
        help="a case as results.jsonl names it, a model's name, or a pattern",
    )
    add("--launches", type=values.count(MAX_LAUNCHES), metavar="N", help="default: as in that run")
    add("--trace", action="store_true", help="also capture a Tracy trace")
    add("--dispatches", action="store_true", help="a table of where the time goes")
    add("--out", type=values.path, metavar="DIR", help="default runs/<time>")
    add("--verbose", "-v", action="store_true", help="show every launch and the tools' own output")
    options.add_devices(parser, "devices (default: those that ran it, reached as they were then)")
    options.add_history(parser)
    options.add_json(parser)


def main(args: Namespace) -> int:
    request, stored = read_request(args.folder), read_results(args.folder)
    chosen = [
        each
        for each in stored
        if is_selected(each.case, [args.case]) and is_selected(each.device, args.device)
    ]
    if not chosen:
        raise UsageError(
            f"{args.folder} has no case '{args.case}' on those devices. {suggest(args.case, {r.case for r in stored})}"
        )
    groups: dict[str, list[Group]] = {}
    for result in chosen:
        if result.recipe:
            groups.setdefault(result.device, []).append(
                Group((stored_case(result, result.recipe),))
            )
    if not groups:
        raise UsageError(f"{chosen[0].case} never got as far as a launch: {chosen[0].error}")
    devices, hosts = {device.name: device for device in request.devices}, request.workstations
    if args.devices_file:
        inventory = load_inventory(args.devices_file)
        devices, hosts = (
            devices | {device.name: device for device in inventory.devices},
            workstations(inventory),
        )
    if absent := groups.keys() - devices.keys():
        raise UsageError(
            f"{args.folder} does not say how to reach {', '.join(sorted(absent))}. Give --devices-file."
        )
    settings = replace(
        request.settings,
        launches=args.launches or request.settings.launches,
        trace=("*",) * args.trace,
        dispatches=args.dispatches,
        capture_tarball=None,
        shard=None,
        budget=None,
    )
    again = replace(
        request,
        id="",
        command="replay",
        settings=settings,
        devices=unpooled(devices.values(), groups),
        workstations=hosts,
    )
    outcome, interrupted = conduct(
        RunFolder.create(args.out, again), args, lambda each: execute(each, fixed_planner(groups))
    )
    remember(outcome, args)
    print_summary(outcome, args, interrupted)
    for old in chosen:
        if (
            (new := outcome.folder.state.by_identity.get((old.device, old.case)))
            and new.latency_ns
            and old.latency_ns
        ):
            change = f"{latency(old.latency_ns.median)} then, {latency(new.latency_ns.median)} now"
            print(printable(f"{old.case} on {old.device}: {change}"), file=prose(args))
    if args.json:
        print_json(outcome.results)
    return interrupted or outcome.status
