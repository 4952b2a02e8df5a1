"""List the devices with their state, CPU and GPUs; or write devices.toml from what is
attached."""

import re
import sys
from argparse import ArgumentParser, Namespace

from ireebench_async.cli import asked, options
from ireebench_async.cli.running import print_json, run_async
from ireebench_async.core.case import GpuNeed
from ireebench_async.core.errors import UsageError
from ireebench_async.core.hardware import Cluster, Cpu, Gpu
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


def _describe_cluster(cluster: Cluster) -> str:
    words = [cpu_list(cluster.cpus)]
    if cluster.kind:
        words.append(cluster.kind)
    if cluster.max_khz:
        words.append(f"{cluster.max_khz / 1e6:.1f} GHz")
    return " ".join(words)


def _describe_cpu(cpu: Cpu) -> str:
    if not cpu.clusters:
        return f"{cpu.arch}: {cpu_list(cpu.online)}, clusters unknown"
    clusters = ", ".join(map(_describe_cluster, cpu.clusters))
    nodes = (f"node {node.number}: {cpu_list(node.cpus)}" for node in cpu.nodes)
    return "; ".join([f"{cpu.arch}: {clusters}", *nodes])


def _describe_gpu(gpu: Gpu) -> str:
    backend = "software" if gpu.software else gpu.backend
    return f"{gpu.name} ({backend or 'no back end'})"


def _short_state(state: str) -> str:
    """Its first few words, for the table. The whole of it goes below."""
    return re.split(r"\. |:| since | until ", state)[0][:40]


def _row(inspection: Inspection) -> list[str]:
    device = inspection.device
    row = [device.name, device.transport, _short_state(inspection.state)]
    profile = inspection.profile
    if not profile:
        return [*row, "", "", ""]
    gpus = ", ".join(map(_describe_gpu, profile.gpus))
    return [*row, profile.model, _describe_cpu(profile.cpu), gpus or "none"]


def _cpu_as_json(cpu: Cpu) -> dict[str, object]:
    clusters = [
        {"cpus": sorted(cluster.cpus), "kind": cluster.kind, "max_khz": cluster.max_khz}
        for cluster in cpu.clusters
    ]
    return {
        "arch": cpu.arch,
        "clusters": clusters,
        "online": cpu.online,
        "features": cpu.features,
        "nodes": cpu.nodes,
    }


def _as_json(inspection: Inspection) -> dict[str, object]:
    device = inspection.device
    profile = inspection.profile
    return {
        "name": device.name,
        "state": inspection.state,
        "model": profile and profile.model,
        "cpu": profile and _cpu_as_json(profile.cpu),
        "gpus": profile.gpus if profile else [],
        "transport": device.transport,
        "pool": device.pool,
        "tags": device.tags,
    }


def _extend_file(args: Namespace) -> None:
    from ireebench_async.workflow.init_devices import extend_devices_file  # it loads tomlkit

    show = line_printer(sys.stderr)
    summary = run_async(
        lambda: extend_devices_file(
            args.devices_file, args.host, args.gateway, show, pool=args.pool_twins
        )
    )
    print(summary, file=sys.stderr)


def main(args: Namespace) -> int:
    if args.init:
        _extend_file(args)
    elif args.host or args.gateway or args.pool_twins:
        raise UsageError("--host, --gateway and --pool-twins go with --init.")
    fleet = asked.fleet(args, all_by_default=True)
    show = line_printer(sys.stderr)
    inspections = run_async(
        lambda: inspect_devices(fleet.devices, fleet.workstations, show, GpuNeed.NAMED, tidy=True)
    )
    if args.json:
        print_json([_as_json(inspection) for inspection in inspections])
        return 0
    header = ["device", "transport", "state", "model", "CPU (fastest first)", "GPU"]
    print(table(header, map(_row, inspections)))
    cut_short = [
        f"{inspection.device.name}: {inspection.state}"
        for inspection in inspections
        if _short_state(inspection.state) != inspection.state
    ]
    if cut_short:
        print("\n" + printable("\n".join(cut_short)))
    return 0
