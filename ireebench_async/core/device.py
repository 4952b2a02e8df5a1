"""One entry of `devices.toml`."""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

Port = Annotated[int, Meta(ge=1, le=65535)]
Backend = Literal["cuda", "hip", "metal", "vulkan"]


class Device(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    transport: Literal["local", "adb", "ssh"]
    serial: str | None = None
    via: str | None = None
    host: str | None = None
    user: str | None = None
    port: Port | None = None
    identity_file: str | None = None
    known_hosts: str | None = None
    gateway: bool = False
    discover: bool | None = None
    adb_port: Port = 5037
    pool: str | None = None
    tags: tuple[str, ...] = ()
    workdir: str | None = None
    env: dict[str, str] = {}
    tools: str | None = None
    traced_tools: str | None = None
    capture_tool: str | None = None
    litert_tool: str | None = None
    onnxruntime_tool: str | None = None
    glibc_from: str | None = None
    recover: tuple[str, ...] = ()
    store_limit_mb: Annotated[int, Meta(ge=1)] = 4096
    max_temperature: float | None = None
    max_thermal_status: Annotated[int, Meta(ge=0, le=6)] = 0
    min_battery: Annotated[int, Meta(ge=0, le=100)] = 20
    screen: Literal["off", "keep"] = "off"
    gpu_backend: Backend | None = None
    gpu_target: str | None = None
    software_vulkan: bool = False

    @property
    def impersonal(self) -> "Device":
        """Without what only names it, or says how it is reached."""
        return replace(self, name="", serial=None, host=None, pool=None, tags=(), recover=())

    def with_tools(self, folder: str) -> "Device":
        """All its programs are looked for there."""
        return replace(self, tools=folder, litert_tool=None, onnxruntime_tool=None)

    @property
    def slot(self) -> str:
        return slot_of(self.name, self.pool)

    @property
    def is_on_network_adb(self) -> bool:
        """By an address, or by the name that wireless debugging announces."""
        serial = self.serial or ""
        return ":" in serial or "._tcp" in serial

    @property
    def address(self) -> tuple[object, ...]:
        return (self.transport, self.via, self.serial, self.host, self.port)


def slot_of(device: str, pool: str | None) -> str:
    """Whose list a case is on. A run holds each case once for each slot."""
    return f"pool:{pool}" if pool else device
