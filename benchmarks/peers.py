"""What benchmarks/overhead.py sets ireebench beside. Each pushes the stand-in tool and modules once, then launches.

peers.py floor|devlib DEVICES.toml TOOL MODULE...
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


def folder_of(device: dict) -> str:
    return "/data/local/tmp" if device["transport"] == "adb" else "/tmp"


def check(output: str | bytes) -> None:
    assert "real_time" in str(output), output


async def floor_phone(device: dict, files: list[Path]) -> None:
    async def service(name: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", int(os.environ["ANDROID_ADB_SERVER_PORT"])
        )
        for request in (f"host:transport:{device['serial']}", name):
            writer.write(b"%04x%s" % (len(request), request.encode()))
            assert await reader.readexactly(4) == b"OKAY"
        return reader, writer

    reader, writer = await service("sync:")
    for file in files:
        target, data = f"/data/local/tmp/{file.name},33261".encode(), file.read_bytes()
        writer.write(b"SEND" + struct.pack("<I", len(target)) + target)
        for at in range(0, len(data), 65536):
            writer.write(
                b"DATA" + struct.pack("<I", len(data[at : at + 65536])) + data[at : at + 65536]
            )
        writer.write(b"DONE\0\0\0\0")
    assert await reader.readexactly(8 * len(files)) == b"OKAY\0\0\0\0" * len(files)
    writer.close()
    for module in files[1:]:
        reader, writer = await service(
            f"shell,v2,raw:/data/local/tmp/{files[0].name} --module=/data/local/tmp/{module.name} {FLAGS}"
        )
        check(await reader.read())
        writer.close()


async def floor_host(device: dict, files: list[Path]) -> None:
    import asyncssh

    login = {
        "username": device["user"],
        "client_keys": [device["identity_file"]],
        "known_hosts": device["known_hosts"],
    }
    async with asyncssh.connect(device["host"], **login) as connection:
        async with connection.start_sftp_client() as sftp:
            await sftp.put(files, "/tmp", preserve=True)
        for module in files[1:]:
            check(
                (
                    await connection.run(
                        f"/tmp/{files[0].name} --module=/tmp/{module.name} {FLAGS}"
                    )
                ).stdout
            )


async def floor(devices: list[dict], files: list[Path]) -> None:
    await asyncio.gather(
        *(
            (floor_phone if each["transport"] == "adb" else floor_host)(each, files)
            for each in devices
        )
    )


def with_devlib(devices: list[dict], files: list[Path]) -> None:
    import devlib.utils.android
    from devlib.connection import ConnectionBase
    from devlib.utils.android import AdbConnection
    from devlib.utils.ssh import SshConnection

    ConnectionBase.__del__ = lambda _: None  # it deadlocks with one thread a device
    devlib.utils.android._check_env = lambda: (
        None
    )  # it insists on aapt, which only its app support needs
    finished = []

    def log_in(device: dict, tries: int = 5) -> SshConnection:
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
            return log_in(device, tries - 1)

    def serve(device: dict) -> None:
        link = (
            AdbConnection(device["serial"], timeout=120)
            if device["transport"] == "adb"
            else log_in(device)
        )
        folder = folder_of(device)
        link.push([str(file) for file in files], folder) if device["transport"] == "adb" else [
            link.push([str(f)], f"{folder}/{f.name}") for f in files
        ]
        link.execute(f"chmod 755 {folder}/{files[0].name}")
        for module in files[1:]:
            check(link.execute(f"{folder}/{files[0].name} --module={folder}/{module.name} {FLAGS}"))
        finished.append(device)

    threads = [threading.Thread(target=serve, args=(device,)) for device in devices]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    os._exit(len(finished) != len(devices))


if __name__ == "__main__":
    peer, inventory, *paths = sys.argv[1:]
    work = (
        list(tomllib.loads(Path(inventory).read_text())["devices"].values()),
        list(map(Path, paths)),
    )
    asyncio.run(floor(*work)) if peer == "floor" else with_devlib(*work)
