"""What benchmarks/overhead.py sets ireebench beside.

    peers.py floor|warm-floor|devlib DEVICES.toml TOOL MODULE...

Each peer pushes the stand-in tool and the modules once, then launches each module. The warm floor
only launches. Each imports only what it needs, since its start-up is part of what is measured.
"""

import asyncio
import os
import struct
import sys
import threading
import tomllib
import warnings
from pathlib import Path

warnings.simplefilter("ignore")
FLAGS = "--benchmark_format=json --time_unit=ns --benchmark_repetitions=3"
PHONE_FOLDER = "/data/local/tmp"
HOST_FOLDER = "/tmp"
EXECUTABLE_MODE = 0o100755
SYNC_BLOCK_BYTES = 64 << 10
LOGIN_TRIES = 5


def is_phone(device: dict) -> bool:
    return device["transport"] == "adb"


def launches(folder: str, files: list[Path]) -> list[str]:
    tool, *modules = files
    return [f"{folder}/{tool.name} --module={folder}/{module.name} {FLAGS}" for module in modules]


def check(output: str | bytes) -> None:
    assert "real_time" in str(output), output


async def adb_service(serial: str, name: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    port = int(os.environ["ANDROID_ADB_SERVER_PORT"])
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for request in (f"host:transport:{serial}", name):
        writer.write(b"%04x%s" % (len(request), request.encode()))
        assert await reader.readexactly(4) == b"OKAY"
    return reader, writer


def sync_packet(kind: bytes, data: bytes = b"") -> bytes:
    return kind + struct.pack("<I", len(data)) + data


async def adb_push(serial: str, files: list[Path]) -> None:
    reader, writer = await adb_service(serial, "sync:")
    for file in files:
        data = file.read_bytes()
        writer.write(sync_packet(b"SEND", f"{PHONE_FOLDER}/{file.name},{EXECUTABLE_MODE}".encode()))
        for start in range(0, len(data), SYNC_BLOCK_BYTES):
            writer.write(sync_packet(b"DATA", data[start : start + SYNC_BLOCK_BYTES]))
        writer.write(sync_packet(b"DONE"))
    replies = sync_packet(b"OKAY") * len(files)
    assert await reader.readexactly(len(replies)) == replies
    writer.close()


async def floor_phone(device: dict, files: list[Path], pushes: bool) -> None:
    if pushes:
        await adb_push(device["serial"], files)
    for command in launches(PHONE_FOLDER, files):
        reader, writer = await adb_service(device["serial"], f"shell,v2,raw:{command}")
        check(await reader.read())
        writer.close()


async def floor_host(device: dict, files: list[Path], pushes: bool) -> None:
    import asyncssh

    login = {
        "username": device["user"],
        "client_keys": [device["identity_file"]],
        "known_hosts": device["known_hosts"],
    }
    async with asyncssh.connect(device["host"], **login) as connection:
        if pushes:
            async with connection.start_sftp_client() as sftp:
                await sftp.put(files, HOST_FOLDER, preserve=True)
        for command in launches(HOST_FOLDER, files):
            done = await connection.run(command)
            check(done.stdout)


async def floor(devices: list[dict], files: list[Path], pushes: bool) -> None:
    tasks = []
    for device in devices:
        serve = floor_phone if is_phone(device) else floor_host
        tasks.append(serve(device, files, pushes))
    await asyncio.gather(*tasks)


def devlib_log_in(device: dict, tries: int = LOGIN_TRIES):
    from devlib.utils.ssh import SshConnection

    try:
        return SshConnection(
            device["host"],
            device["user"],
            keyfile=device["identity_file"],
            strict_host_check=False,
            timeout=120,
        )
    except Exception:  # under load its logins sometimes fail
        if tries == 1:
            raise
        return devlib_log_in(device, tries - 1)


def devlib_device(device: dict, files: list[Path]) -> None:
    from devlib.utils.android import AdbConnection

    if is_phone(device):
        folder = PHONE_FOLDER
        link = AdbConnection(device["serial"], timeout=120)
        link.push([str(file) for file in files], folder)
    else:
        folder = HOST_FOLDER
        link = devlib_log_in(device)
        for file in files:
            link.push([str(file)], f"{folder}/{file.name}")
    link.execute(f"chmod 755 {folder}/{files[0].name}")
    for command in launches(folder, files):
        check(link.execute(command))


def with_devlib(devices: list[dict], files: list[Path]) -> None:
    import devlib.utils.android
    import devlib.utils.ssh
    from devlib.connection import ConnectionBase

    # It deadlocks with one thread a device.
    ConnectionBase.__del__ = lambda _: None
    # It insists on aapt, which only its app support needs.
    devlib.utils.android._check_env = lambda: None
    finished = []

    def serve(device: dict) -> None:
        devlib_device(device, files)
        finished.append(device)

    threads = [threading.Thread(target=serve, args=(device,)) for device in devices]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    os._exit(len(finished) != len(devices))


def main() -> None:
    peer, inventory, *paths = sys.argv[1:]
    document = tomllib.loads(Path(inventory).read_text())
    devices = list(document["devices"].values())
    files = [Path(path) for path in paths]
    if peer.endswith("floor"):
        asyncio.run(floor(devices, files, pushes=peer == "floor"))
    else:
        with_devlib(devices, files)


if __name__ == "__main__":
    main()
