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
_TRANSPORTS = ("local", "adb", "ssh")
_TRIMMED_KEYS = ("host", "serial", "user", "via", "pool")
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
    defaults: dict[str, Table] = field(default_factory=dict)  # by transport
    has_file: bool = True

    def unlisted_phone(self, serial: str, via: str | None) -> Device:
        """It gets the file's defaults for phones, but stays where it was found."""
        defaults = dict(self.defaults.get("adb", {}))
        defaults.pop("via", None)
        name = serial
        table = {"transport": "adb", "serial": serial}
        if via:
            name = f"{via}:{serial}"
            table["via"] = via
        return _device(self.path, name, table, {"adb": defaults})


def load_inventory(path: Path | None) -> Inventory:
    if path is None and not DEFAULT_FILE.exists():
        return Inventory(DEFAULT_FILE, (LOCAL,), has_file=False)
    path = (path or DEFAULT_FILE).expanduser()
    return parse_inventory(path, read_text(path))


def parse_inventory(path: Path, text: str) -> Inventory:
    document = parse_toml(path, text, ("devices", "defaults"), DEVICES_FORMAT)
    defaults = _defaults(path, document.get("defaults", {}))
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


def _defaults(path: Path, entry: object) -> dict[str, Table]:
    allowed_keys = [key for key in _KEYS if key != "transport"]
    defaults = {}
    for name, table in table_at(entry, f"{path}: defaults").items():
        transport = name.lower()
        check_keys({transport: None}, _TRANSPORTS, f"{path}: [defaults]")
        defaults[transport] = table_at(table, f"{path}: defaults.{name}")
        check_keys(table, allowed_keys, f"{path}: [defaults.{name}]")
    return defaults


def _device(path: Path, name: str, entry: object, defaults: dict[str, Table]) -> Device:
    where = f"{path}: [devices.{name}]"
    table = table_at(entry, where)
    if not is_name(name):
        raise UsageError(f"{path}: the device name {name!r} is empty or holds control characters.")
    check_keys(table, _KEYS, where)
    transport = _transport(table)
    if not transport:
        raise UsageError(
            f'{where}: add transport = "local", or a `serial` (adb), or a `host` (ssh).'
        )
    fields = _filled_in(table, transport.strip().lower(), defaults, path.parent)
    device = convert(fields | {"transport": transport, "name": name}, Device, where)
    _check_device(device, fields, where)
    return device


def _transport(table: Table) -> str:
    """As it is written or implied. Empty if it is neither."""
    if "transport" in table:
        return str(table["transport"])
    if "host" in table:
        return "ssh"
    if "serial" in table:
        return "adb"
    return ""


def _filled_in(table: Table, transport: str, defaults: dict[str, Table], folder: Path) -> Table:
    """With its defaults, and its shorthands spelt out. Wrong types are left for `convert`."""
    inherited = defaults.get(transport, {})
    fields = inherited | table
    if isinstance(inherited.get("env"), dict) and isinstance(table.get("env"), dict):
        fields["env"] = inherited["env"] | table["env"]
    for key in _TRIMMED_KEYS:
        if isinstance(fields.get(key), str):
            fields[key] = fields[key].strip()
    for key in _PATH_KEYS:
        value = fields.get(key)
        if isinstance(value, str) and "://" not in value and "\0" not in value:
            fields[key] = absolute(value, folder)
    if isinstance(fields.get("recover"), str):
        fields["recover"] = ["sh", "-c", fields["recover"]]
    if transport == "adb" and os.environ.get("ANDROID_SERIAL"):
        fields.setdefault("serial", os.environ["ANDROID_SERIAL"])
    host = str(fields.get("host"))
    if "@" in host and "user" not in table:
        fields["user"], _, fields["host"] = host.rpartition("@")
    return fields


def _check_device(device: Device, fields: Table, where: str) -> None:
    for transport, keys in _ONLY_FOR.items():
        for key in keys:
            if key in fields and device.transport != transport:
                raise UsageError(
                    f"{where}: '{key}' is for transport = \"{transport}\". Remove one of the two."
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


def _check_together(path: Path, devices: tuple[Device, ...]) -> None:
    hosts = {device.name for device in devices if device.transport == "ssh"}
    phones: dict[tuple[object, ...], str] = {}  # names, by address
    for device in devices:
        where = f"{path}: [devices.{device.name}]"
        if device.via and device.via not in hosts:
            hint = suggest(device.via, hosts)
            raise UsageError(f"{where}: via = '{device.via}' is not an ssh device. {hint}")
        if device.transport != "adb":
            continue
        if device.address in phones:
            raise UsageError(
                f"{where}: duplicate serial '{device.serial}', "
                f"also in [devices.{phones[device.address]}]. Remove one."
            )
        phones[device.address] = device.name
