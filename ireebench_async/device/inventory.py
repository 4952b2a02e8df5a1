"""Reading `devices.toml`."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from ireebench_async.core.device import Device
from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.core.limits import MAX_DEVICES
from ireebench_async.core.text import is_name
from ireebench_async.support.config import Table, check_keys, convert, parse_toml, table_at
from ireebench_async.support.files import absolute, read_text

DEVICES_FORMAT = 1
DEFAULT_FILE = Path("devices.toml")
LOCAL = Device(name="local", transport="local")
_KEYS = [key for key in Device.__struct_fields__ if key != "name"]
_PATH_KEYS = (
    "identity_file",
    "known_hosts",
    "tools",
    "traced_tools",
    "capture_tool",
    "litert_tool",
    "onnxruntime_tool",
    "glibc_from",
)
_ONLY_FOR = {
    "adb": ("serial", "via", "glibc_from"),
    "ssh": (
        "host",
        "user",
        "port",
        "identity_file",
        "known_hosts",
        "gateway",
        "discover",
        "adb_port",
    ),
}


@dataclass(frozen=True)
class Inventory:
    path: Path
    devices: tuple[Device, ...]
    defaults: dict[str, Table] = field(default_factory=dict)

    def unlisted_phone(self, serial: str, via: str | None) -> Device:
        table = {"transport": "adb", "serial": serial} | ({"via": via} if via else {})
        defaults = {
            key: value for key, value in self.defaults.get("adb", {}).items() if key != "via"
        }
        return _device(self.path, f"{via}:{serial}" if via else serial, table, {"adb": defaults})


def load_inventory(path: Path | None) -> Inventory:
    if path is None and not DEFAULT_FILE.exists():
        return Inventory(DEFAULT_FILE, (LOCAL,))
    path = (path or DEFAULT_FILE).expanduser()
    return parse_inventory(path, read_text(path))


def parse_inventory(path: Path, text: str) -> Inventory:
    document = parse_toml(path, text, ("devices", "defaults"), DEVICES_FORMAT)
    defaults = {}
    for name, table in table_at(document.get("defaults", {}), f"{path}: defaults").items():
        check_keys({name.lower(): None}, ("local", "adb", "ssh"), f"{path}: [defaults]")
        defaults[name.lower()] = table_at(table, f"{path}: defaults.{name}")
        check_keys(
            table, [key for key in _KEYS if key != "transport"], f"{path}: [defaults.{name}]"
        )
    if isinstance(document.get("devices"), list):
        raise UsageError(f"{path}: write each device as [devices.NAME], not as [[devices]].")
    tables = table_at(document.get("devices", {}), f"{path}: devices")
    if len(tables) > MAX_DEVICES:
        raise UsageError(
            f"{path}: {len(tables):,} devices, and the limit is {MAX_DEVICES:,}. Split the file."
        )
    devices = tuple(_device(path, name, table, defaults) for name, table in tables.items())
    _check_together(path, devices)
    return Inventory(path, devices, defaults)


def _device(path: Path, name: str, entry: object, defaults: dict[str, Table]) -> Device:
    where = f"{path}: [devices.{name}]"
    table = table_at(entry, where)
    if not is_name(name):
        raise UsageError(f"{path}: the device name {name!r} is empty or holds control characters.")
    check_keys(table, _KEYS, where)
    transport = str(
        table.get("transport", "ssh" if "host" in table else "adb" if "serial" in table else "")
    )
    if not transport:
        raise UsageError(
            f'{where}: add transport = "local", or a `serial` (adb), or a `host` (ssh).'
        )
    inherited = defaults.get(transport.strip().lower(), {})
    merged = {**inherited, **table, "transport": transport, "name": name}
    if isinstance(inherited.get("env"), dict) and isinstance(table.get("env"), dict):
        merged["env"] = inherited["env"] | table["env"]
    for key in ("host", "serial", "user", "via", "pool"):
        if isinstance(merged.get(key), str):
            merged[key] = merged[key].strip()
    for key in _PATH_KEYS:
        value = merged.get(key)
        if isinstance(value, str) and "://" not in value and "\0" not in value:
            merged[key] = absolute(value, path.parent)
    if isinstance(merged.get("recover"), str):
        merged["recover"] = ["sh", "-c", merged["recover"]]
    if merged["transport"].strip().lower() == "adb" and os.environ.get("ANDROID_SERIAL"):
        merged.setdefault("serial", os.environ["ANDROID_SERIAL"])
    if "@" in str(merged.get("host")) and "user" not in table:
        merged["user"], _, merged["host"] = str(merged["host"]).rpartition("@")
    device = convert(merged, Device, where)
    for owner, keys in _ONLY_FOR.items():
        if device.transport != owner and (misplaced := [key for key in keys if key in merged]):
            raise UsageError(
                f"{where}: '{misplaced[0]}' is for transport = \"{owner}\". Remove one of the two."
            )
    if device.transport == "adb" and not device.serial:
        raise UsageError(f"{where}: add the key 'serial', as `adb devices` shows it.")
    if device.transport == "ssh" and not device.host:
        raise UsageError(
            f"{where}: add the key 'host': a name, an address or an alias from ~/.ssh/config."
        )
    if re.fullmatch(r"[^:]+:\d+", device.host or ""):
        raise UsageError(
            f"{where}: host = '{device.host}' holds a port. Move that to the key 'port'."
        )
    for variable in device.env:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable):
            raise UsageError(f"{where}: env: '{variable}' is not a variable's name.")
    return device


def _check_together(path: Path, devices: tuple[Device, ...]) -> None:
    hosts = {device.name for device in devices if device.transport == "ssh"}
    phones: dict[tuple[object, ...], str] = {}
    for device in devices:
        where = f"{path}: [devices.{device.name}]"
        if device.via and device.via not in hosts:
            raise UsageError(
                f"{where}: via = '{device.via}' is not an ssh device. {suggest(device.via, hosts)}"
            )
        if (
            device.transport == "adb"
            and (first := phones.setdefault(device.address, device.name)) != device.name
        ):
            raise UsageError(
                f"{where}: duplicate serial '{device.serial}', also in [devices.{first}]. Remove one."
            )
