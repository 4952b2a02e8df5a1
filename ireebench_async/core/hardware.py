"""What a probe learns about a machine."""

from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.core.device import Backend


class Cluster(Struct, frozen=True):
    """Online cores of one kind, slowest first."""

    cpus: tuple[int, ...]
    kind: str | None = None
    max_khz: int | None = None


class Node(Struct, frozen=True):
    """Online cores that share their nearest memory: a NUMA node, or else a socket."""

    number: int
    cpus: tuple[int, ...]


class Cpu(Struct, frozen=True, kw_only=True):
    arch: str
    name: str | None = None
    online: tuple[int, ...] = ()
    clusters: tuple[Cluster, ...] = ()  # fastest first; empty when the evidence does not tell
    features: tuple[str, ...] = ()  # those that every core has, as the kernel names them
    smt_siblings: tuple[int, ...] = ()  # hardware threads other than each core's first
    nodes: tuple[Node, ...] = ()  # empty unless there are several


class Gpu(Struct, frozen=True, kw_only=True):
    name: str
    vendor: str = "unknown"
    index: int = 0  # as the vendor's tool counts
    uuid: str | None = None
    parent: str | None = None  # the card's UUID, for a MIG slice
    architecture: str | None = None  # sm_90, gfx942
    memory_bytes: int | None = None
    driver_version: str | None = None
    vulkan_path: str | None = None
    software: bool = False
    backend: Backend | None = None
    target: str | None = None
    reason: str | None = None  # why there is no back end
    vulkan_version: str | None = None  # such as 1.3
    pci_address: str | None = None  # as sysfs spells it
    numa_node: int | None = None  # -1 where the kernel does not know
    runtime_index: int | None = None  # where the runtime counts otherwise than the vendor's tool

    @property
    def card(self) -> str:
        """What nvidia-smi knows the whole card by."""
        return self.parent or self.uuid or str(self.index)


class Profile(Struct, frozen=True, kw_only=True):
    platform: str  # the name of one in platforms/table.py
    model: str
    os_build: str
    cpu: Cpu
    gpus: tuple[Gpu, ...] = ()
    abis: tuple[str, ...] = ()  # architectures whose programs run here
    memory_bytes: int | None = None
    boot_id: str = ""
    home: str = ""
    hostname: str = ""
    uid: int = -1
    cpuset: str | None = None
    can_pin: bool = True  # whether a process can be kept to chosen CPUs
    memory_meter: str | None = None  # which `time`, or `perl`, can tell a process's peak
    python: str | None = None  # major.minor of python3
    libc: str | None = None  # of a Linux host: `glibc 2.36`, or `musl`
    page_bytes: int | None = None
    properties: dict[str, str] = {}
    files: dict[str, str] = {}  # the sysfs values that were read

    @property
    def impersonal(self) -> "Profile":
        """Without what only tells this machine from its twins, or changes by the moment."""
        shared = {key: value for key, value in self.properties.items() if "serial" not in key}
        return replace(self, boot_id="", hostname="", files={}, properties=shared)

    def gpu_at(self, position: int | None) -> Gpu | None:
        """A case's GPU. A stored case may name one that the device no longer has."""
        if position is None or position >= len(self.gpus):
            return None
        return self.gpus[position]
