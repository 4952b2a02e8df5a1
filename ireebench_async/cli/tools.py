"""Build IREE's tools for devices."""

import os
import shlex
from argparse import ArgumentParser, Namespace

import tomlkit

from ireebench_async.artifacts.android import build_tools, check_folders, cmake_commands
from ireebench_async.cli.values import count, path


def add_arguments(parser: ArgumentParser) -> None:
    about = (
        "build the normal and the traced tools for Android, and print the lines for devices.toml"
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    add = commands.add_parser("build-android", help=about, description=about).add_argument
    ndk = os.environ.get("ANDROID_NDK")
    add(
        "--iree-source",
        type=path,
        required=True,
        metavar="DIR",
        help="a checkout of IREE, with its submodules",
    )
    add(
        "--ndk",
        type=path,
        default=ndk,
        required=not ndk,
        metavar="DIR",
        help="default: $ANDROID_NDK",
    )
    add("--out", type=path, default="android", metavar="DIR", help="default: ./android")
    add("--abi", choices=("arm64-v8a", "armeabi-v7a", "x86_64"), default="arm64-v8a")
    add(
        "--api",
        type=count(99, 29),
        default=29,
        metavar="N",
        help="the Android API level (default 29)",
    )
    add(
        "--host-bin",
        type=path,
        metavar="DIR",
        help="an installed host build's bin folder (default: build one)",
    )
    add(
        "--cmake-flag",
        action="append",
        default=[],
        metavar="=FLAG",
        help="for the Android builds; repeatable",
    )
    add("--dry-run", action="store_true", help="only print the CMake commands")


def main(args: Namespace) -> int:
    source = args.iree_source.absolute()
    ndk = args.ndk.absolute()
    out = args.out.absolute()
    check_folders(source, ndk)
    host_bin = args.host_bin and args.host_bin.absolute()
    commands = cmake_commands(
        source, ndk, out, abi=args.abi, api=args.api, host_bin=host_bin, extra=args.cmake_flag
    )
    if args.dry_run:
        print("\n".join(map(shlex.join, commands)))
        return 0
    build_tools(commands, out, args.abi)
    lines = tomlkit.dumps({"tools": str(out / "tools"), "traced_tools": str(out / "traced")})
    print(f"# Add to devices.toml:\n[defaults.adb]\n{lines}", end="")
    return 0
