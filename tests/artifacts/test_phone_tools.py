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
    devices = ["--all-devices", "--devices-file", REPO / "devices.toml"]
    results = cli(MATMUL, *QUICK, *devices, "--json").json
    outcomes = {result["device"]: (result["flavour"], result["verified"]) for result in results}
    assert outcomes == {
        "local": ("wheel", True),
        phones[0].entry["serial"]: ("wheel+glibc", True),
        phones[1].entry["serial"]: ("wheel+glibc", True),
    }
    # Without the libraries, the same programs cannot start there.
    phones[0].entry["tools"] = WHEEL_TOOLS
    assert cli.sweep(MATMUL, *QUICK, "--device=phone1", status=1).result["status"] == "failed"


def test_an_arm_phone_gets_the_arm_wheel_under_qemu(lab, cli, online, needs):
    needs("qemu-aarch64", ARM_LIBRARIES)
    fetch_arm_wheel(online)
    lab.add_phone(phone_with(**ARM_PHONE))
    result = cli.sweep(MATMUL, *QUICK, "--driver=local-sync").result
    assert result["verified"]
    assert "ld-linux-aarch64" in result["recipe"]["tool"][0]


def test_an_arm_host_gets_the_arm_wheel_under_qemu(lab, cli, online, needs):
    needs("qemu-aarch64", ARM_LIBRARIES)
    fetch_arm_wheel(online)
    disguise = {
        "/usr/bin/uname": "#!/bin/sh\necho Linux arm 6.1 aarch64",
        "/usr/bin/taskset": f'#!/bin/sh\nshift; exec qemu-aarch64 -L {ARM_LIBRARIES.parent} "$@"',
        "/proc/cpuinfo": ARM_PHONE["files"]["/proc/cpuinfo"],
    }
    mounts = []
    for path, text in disguise.items():
        stand_in = lab.root / Path(path).name
        write(stand_in, text, 0o755)
        mounts.append(f"mount --bind {stand_in} {path}")
    lab.add_host(mounts="\n".join(mounts))
    result = cli.sweep(MATMUL, *QUICK, "--driver=local-sync").result
    assert (result["verified"], result["flavour"]) == (True, "wheel")


def test_tools_of_the_wrong_architecture_are_not_pushed(lab, cli):
    phone = lab.add_phone(phone_with(**ARM_PHONE), tools=WHEEL_TOOLS)
    error = cli.sweep(MATMUL, *QUICK, status=1).result["error"]
    assert "built for x86_64, and the device is aarch64" in error
    assert not list(phone.root.glob("data/local/tmp/**/iree-*"))


def test_a_failed_proof_points_to_the_ndk(lab, cli):
    lab.add_phone(phone_with(scripts={"taskset": "kill -SYS $$"}))
    error = cli.sweep(MATMUL, *QUICK, status=1).result["error"]
    assert "SIGSYS" in error
    assert "build-android" in error


def debian_package(files):
    tar = io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w:xz", preset=0, dereference=True) as archive:
        for path in files:
            archive.add(path, f"./usr/lib/{path.name}")
    # The first member has an odd length, so that it needs padding.
    members = {b"debian-binary": b"2.0\n\n", b"data.tar.xz": tar.getvalue()}
    package = b"!<arch>\n"
    for name, content in members.items():
        header = b"%-48s%-10d`\n" % (name, len(content))
        padding = b"\n" * (len(content) % 2)
        package += header + content + padding
    return package


def write_mirror(libraries):
    """A Debian mirror in the working folder, with the libraries spread over its packages."""
    index = ""
    packages = glibc.packages_for("aarch64")
    for number, package in enumerate(packages):
        deb = debian_package(libraries[number :: len(packages)])
        write(Path(f"pool/{package}.deb"), deb)
        checksum = hashlib.sha256(deb).hexdigest()
        index += f"Package: {package}\nFilename: pool/{package}.deb\nSHA256: {checksum}\n\n"
    packed = lzma.compress(index.encode())
    write(Path("dists/stable/main/binary-amd64/Packages.xz"), packed)
    release = f"SHA256:\n {hashlib.sha256(packed).hexdigest()} 1 main/binary-amd64/Packages.xz\n"
    write(Path("dists/stable/Release"), release)


async def arm_glibc(origin):
    return await glibc.glibc_bundle(Workshop(), "aarch64", origin)


async def test_libraries_come_from_a_checked_mirror_or_a_folder_of_packages(
    needs, tmp_path, own_cache
):
    needs(ARM_LIBRARIES)
    installed = await arm_glibc(None)
    write_mirror([ARM_LIBRARIES / name for name in sorted(installed.files)])
    assert await arm_glibc(str(tmp_path / "pool")) == installed
    with web_server(tmp_path) as mirror:
        assert await arm_glibc(mirror) == installed
        deb = Path("pool/libgcc-s1-arm64-cross.deb")
        deb.write_bytes(deb.read_bytes() + b"tampered")
        # Under another name, since a download is cached by its address.
        with pytest.raises(CaseError, match="checksum"):
            await arm_glibc(mirror.replace("127.0.0.1", "localhost"))


@pytest.mark.parametrize(
    ("package", "complaint"),
    [
        (debian_package([])[:70], "libc6.deb is not a whole Debian package"),
        (debian_package([]), "no complete glibc for aarch64 in pool. Install libc6-arm64-cross"),
    ],
    ids=["cut short", "empty"],
)
async def test_a_useless_package_is_refused_with_the_reason(package, complaint):
    write(Path("pool/libc6.deb"), package)
    with pytest.raises(CaseError, match=complaint):
        await arm_glibc("pool")
