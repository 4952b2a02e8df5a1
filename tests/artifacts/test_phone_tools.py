"""Phones without an NDK build, and other architectures."""

import hashlib
import io
import lzma
import tarfile
from pathlib import Path

import pytest

from ireebench_async.artifacts import glibc
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.errors import CaseError
from ireebench_async.testbed.phone import write
from tests.helpers import (
    ARM_PHONE,
    MATMUL,
    QUICK,
    REPO,
    WHEEL_TOOLS,
    fetch_arm_wheel,
    phone_with,
    web_server,
)

ARM_LIBRARIES = Path("/usr/aarch64-linux-gnu/lib")


def test_the_shipped_file_benchmarks_unknown_phones_that_have_no_glibc(lab, cli):
    phones = [lab.add_phone(phone_with(glibc=False)) for _ in range(2)]
    results = cli(
        MATMUL, *QUICK, "--all-devices", "--devices-file", REPO / "devices.toml", "--json"
    ).json
    assert {r["device"]: (r["flavour"], r["verified"]) for r in results} == {
        "local": ("wheel", True),
        **{phone.entry["serial"]: ("wheel+glibc", True) for phone in phones},
    }
    phones[0].entry["tools"] = (
        WHEEL_TOOLS  # without the libraries, the same programs cannot start there
    )
    assert cli.sweep(MATMUL, *QUICK, "--device=phone1", status=1).result["status"] == "failed"


def test_an_arm_phone_gets_the_arm_wheel_under_qemu(lab, cli, online, needs):
    needs("qemu-aarch64", ARM_LIBRARIES)
    fetch_arm_wheel(online)
    lab.add_phone(phone_with(**ARM_PHONE))
    result = cli.sweep(MATMUL, *QUICK, "--driver=local-sync").result
    assert result["verified"] and "ld-linux-aarch64" in result["recipe"]["tool"][0]


def test_an_arm_host_gets_the_arm_wheel_under_qemu(lab, cli, online, needs):
    needs("qemu-aarch64", ARM_LIBRARIES)
    fetch_arm_wheel(online)
    disguise = {
        "/usr/bin/uname": "#!/bin/sh\necho Linux arm 6.1 aarch64",
        "/usr/bin/taskset": f'#!/bin/sh\nshift; exec qemu-aarch64 -L {ARM_LIBRARIES.parent} "$@"',
        "/proc/cpuinfo": ARM_PHONE["files"]["/proc/cpuinfo"],
    }
    for path, text in disguise.items():
        write(lab.root / Path(path).name, text, 0o755)
    lab.add_host(
        mounts="\n".join(f"mount --bind {lab.root / Path(path).name} {path}" for path in disguise)
    )
    result = cli.sweep(MATMUL, *QUICK, "--driver=local-sync").result
    assert (result["verified"], result["flavour"]) == (True, "wheel")


def test_tools_of_the_wrong_architecture_are_not_pushed(lab, cli):
    phone = lab.add_phone(phone_with(**ARM_PHONE), tools=WHEEL_TOOLS)
    assert (
        "built for x86_64, and the device is aarch64"
        in cli.sweep(MATMUL, *QUICK, status=1).result["error"]
    )
    assert not list(phone.root.glob("data/local/tmp/**/iree-*"))


def test_a_failed_proof_points_to_the_ndk(lab, cli):
    lab.add_phone(phone_with(scripts={"taskset": "kill -SYS $$"}))
    error = cli.sweep(MATMUL, *QUICK, status=1).result["error"]
    assert "SIGSYS" in error and "build-android" in error


def debian_package(files):
    with tarfile.open(
        fileobj=(data := io.BytesIO()), mode="w:xz", preset=0, dereference=True
    ) as archive:
        for path in files:
            archive.add(path, f"./usr/lib/{path.name}")
    members = {b"debian-binary": b"2.0\n\n", b"data.tar.xz": data.getvalue()}
    return b"!<arch>\n" + b"".join(
        b"%-48s%-10d`\n%s" % (n, len(c), c) + b"\n" * (len(c) % 2) for n, c in members.items()
    )


async def test_libraries_come_from_a_checked_mirror_or_a_folder_of_packages(
    needs, tmp_path, own_cache
):
    needs(ARM_LIBRARIES)
    installed = await glibc.glibc_bundle(Workshop(), "aarch64", None)
    index, names = "", sorted(installed.files)
    for number, package in enumerate(glibc.packages_for("aarch64")):
        write(
            Path(f"pool/{package}.deb"),
            deb := debian_package(ARM_LIBRARIES / name for name in names[number::3]),
        )
        index += f"Package: {package}\nFilename: pool/{package}.deb\nSHA256: {hashlib.sha256(deb).hexdigest()}\n\n"
    write(
        Path("dists/stable/main/binary-amd64/Packages.xz"), packed := lzma.compress(index.encode())
    )
    write(
        Path("dists/stable/Release"),
        f"SHA256:\n {hashlib.sha256(packed).hexdigest()} 1 main/binary-amd64/Packages.xz\n",
    )
    assert await glibc.glibc_bundle(Workshop(), "aarch64", str(tmp_path / "pool")) == installed
    with web_server(tmp_path) as mirror:
        assert await glibc.glibc_bundle(Workshop(), "aarch64", mirror) == installed
        write(Path(f"pool/{package}.deb"), deb + b"tampered")
        with pytest.raises(CaseError, match="checksum"):
            await glibc.glibc_bundle(
                Workshop(), "aarch64", mirror.replace("127.0.0.1", "localhost")
            )
