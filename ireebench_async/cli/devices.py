"""List the devices with their state, CPU and GPUs; or write devices.toml from what is attached."""

import sys
from argparse import ArgumentParser, Namespace

from ireebench_async.cli import options
from ireebench_async.cli.running import print_json, run_async
from ireebench_async.core.errors import UsageError
from ireebench_async.core.hardware import Cpu
from ireebench_async.core.text import cpu_list, printable
from ireebench_async.views.lines import line_printer
from ireebench_async.views.table import table
from ireebench_async.workflow.inspect_devices import Inspection, inspect_devices


def add_arguments(parser: ArgumentParser) -> None:
    options.add_devices(parser)
    options.add_json(parser)
    add = parser.add_argument_group("writing devices.toml").add_argument
    add(
        "--init",
        action="store_true",
        help="add the attached phones to the file, keeping what it holds",
    )
    add(
        "--host",
        action="append",
        default=[],
        metavar="[USER@]HOST",
        help="also add this ssh host; repeatable",
    )
    add(
        "--gateway",
        action="append",
        default=[],
        metavar="[USER@]HOST",
        help="also add the phones on this workstation; repeatable",
    )
    add("--pool-twins", action="store_true", help="let phones of one model share their cases")


def _describe_cpu(cpu: Cpu) -> str:
    clusters = [
        " ".join(
            filter(
                None,
                [
                    cpu_list(each.cpus),
                    each.kind,
                    (each.max_khz and f"{each.max_khz / 1e6:.1f} GHz") or "",
                ],
            )
        )
        for each in cpu.clusters
    ]
    return f"{cpu.arch}: {', '.join(clusters) or f'{cpu_list(cpu.online)}, clusters unknown'}"


def _as_json(found: Inspection) -> dict[str, object]:
    profile, device = found.profile, found.device
    cpu = profile and {
        "arch": profile.cpu.arch,
        "clusters": [
            {"cpus": sorted(each.cpus), "kind": each.kind, "max_khz": each.max_khz}
            for each in profile.cpu.clusters
        ],
        "online": profile.cpu.online,
        "features": profile.cpu.features,
    }
    return {
        "name": device.name,
        "state": found.state,
        "model": profile and profile.model,
        "cpu": cpu,
        "gpus": profile.gpus if profile else [],
        "transport": device.transport,
        "pool": device.pool,
        "tags": device.tags,
    }


def main(args: Namespace) -> int:
    show = line_printer(sys.stderr)
    if args.init:
        from ireebench_async.workflow.init_devices import extend_devices_file

        print(
            run_async(
                lambda: extend_devices_file(
                    args.devices_file, args.host, args.gateway, show, pool=args.pool_twins
                )
            ),
            file=sys.stderr,
        )
    elif args.host or args.gateway or args.pool_twins:
        raise UsageError("--host, --gateway and --pool-twins go with --init.")
    devices, hosts = options.chosen_devices(args, all_by_default=True)
    found = run_async(lambda: inspect_devices(devices, hosts, show, tidy=True))
    if args.json:
        print_json([_as_json(each) for each in found])
        return 0
    rows, advice = [], []
    for each in found:
        short = (
            each.state.replace(". ", ":")
            .partition(":")[0]
            .partition(" since ")[0]
            .partition(" until ")[0][:40]
        )
        advice += [f"{each.device.name}: {each.state}"] if short != each.state else []
        details = ["", "", ""]
        if profile := each.profile:
            gpus = ", ".join(
                f"{g.name} ({'software' if g.software else g.backend or 'no back end'})"
                for g in profile.gpus
            )
            details = [profile.model, _describe_cpu(profile.cpu), gpus or "none"]
        rows.append([each.device.name, each.device.transport, short, *details])
    print(table(["device", "transport", "state", "model", "CPU (fastest first)", "GPU"], rows))
    if advice:
        print("\n" + printable("\n".join(advice)))
    return 0
