"""The seam: all that ireebench needs to know about an operating system."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from shlex import quote
from typing import Literal, Protocol

from ireebench_async.core.device import Backend, Device
from ireebench_async.core.events import Reporter
from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.core.text import file_name
from ireebench_async.hardware.vendor_tool import ask_tool
from ireebench_async.platforms.reply import ProbeReply
from ireebench_async.support import controller, quiet
from ireebench_async.transport.base import Transport

SocketState = Literal["LISTEN", "ESTABLISHED"]
ExecutableFormat = Literal["ELF", "Mach-O"]


@dataclass(frozen=True)
class Root:
    """A way to run a script as root, with no prompt.

    Some `su` builds hide the script's status, so callers read their writes back.
    """

    name: str
    prefix: str

    def wrap(self, script: str) -> str:
        return f"{self.prefix} {quote(script)}"


@dataclass(frozen=True)
class Eviction:
    """A way to get the files "$@" out of the page cache. Its status says whether it was done."""

    script: str
    needs_root: bool = False
    is_vouched_for: bool = False  # by the system. Otherwise a read from storage must show it


@dataclass(frozen=True)
class Screen:
    """Commands for a screen. Where they say nothing of it, nothing is done."""

    query: str
    lit: str  # these two are patterns for what `query` prints
    dark: str
    ways_off: tuple[str, ...]  # tried in turn
    turn_on: str
    advice: str  # for one that stays lit
    # Without these, a device on no cable goes to sleep in the dark.
    keep_awake: str
    let_sleep: str
    no_wake_lock: str  # a pattern for what `keep_awake` prints on a system that lacks it


@dataclass(frozen=True)
class GpuSearch:
    """What a platform may use to find a device's GPUs."""

    transport: Transport
    profile: Profile
    report: Reporter
    thorough: bool = False  # allows a question that some devices take badly
    may_intrude: Callable[[], Awaitable[bool]] | None = None  # takes the lease for that question
    ask_runtime: Callable[[], Awaitable[str]] | None = None  # for IREE's own Vulkan listing

    async def ask(self, command: str) -> str | None:
        """A vendor tool's output: empty if it failed, None if it hung."""
        return await ask_tool(self.transport, command, self.report)


class Platform(Protocol):
    """Subclass it. The defaults are those of a Unix host, and all shell is POSIX."""

    name: str  # stored as `Profile.platform`
    sys_platform: str  # what Python calls it, for when it is the controller

    # Learning what a machine is

    # Added to the probe, where `section NAME` starts a section and `has PROGRAM` is a test.
    # They run on every machine, so each must first check that it is in the right place.
    probe_scripts: Sequence[str] = ()

    @abstractmethod
    def recognises(self, reply: ProbeReply) -> bool: ...

    @abstractmethod
    def read_profile(self, reply: ProbeReply) -> Profile:
        """Everything but the GPUs. A reply may lack any section."""

    async def find_gpus(self, search: GpuSearch) -> list[Gpu]:
        return []

    def default_backend(self, gpu: Gpu, target: str | None) -> Backend | None:
        """`target` is the user's `gpu_target`."""
        return None

    # Files

    lease_folder: str = quiet.SHARED_FOLDER  # the same for every user
    stat_command: str  # of each file after it, a line: size|change time|modified, in seconds|name
    sha256_command: str  # of each file after it, a line that starts with the hash
    free_space_script: str  # for the current folder: free blocks, and the bytes in a block
    # Gives "$1" to the usual user, on a device where our shell is root at times.
    hand_over_script: str = ":"

    evictions: Sequence[Eviction] = ()  # tried in turn
    eviction_advice: str = "this system cannot drop them from its cache"

    def work_parent(self, device: Device, profile: Profile) -> str:
        """Where the work folder goes on a device that has no `workdir`."""
        cache = f"{profile.home}/.cache/ireebench"
        if device.transport == "local":
            cache = str(controller.cache_root())
        # Named for the host, because a lab's hosts often share one home folder.
        return f"{cache}/{file_name(profile.hostname)}"

    # Processes

    clock_script: str = "now=$(date +%s)"  # sets $now to whole seconds, from any fixed moment
    signal_names: Mapping[int, str] | None = None  # None takes the controller's
    ways_to_root: Sequence[Root] = (Root("sudo", "sudo -n sh -c"),)
    root_advice: str = "allow this user `sudo -n`"
    root_prompt: str = "asking for root takes a while"
    root_refusals: Mapping[int, str] = {}  # statuses that are a final no, each with what to do
    # Succeeds if asking for root cannot open a prompt, which nobody may be there to answer.
    root_is_silent_script: str = "true"
    has_one_user: bool = False  # so that what a dead sweep left running needs no root to end

    def allows_adb_root(self, profile: Profile) -> bool:
        return False

    @abstractmethod
    def find_marked_script(self, variable: str, mark: str) -> str:
        """Sets `$pids` to the processes in whose environment `variable` starts with `mark`."""

    def sockets_script(self, port: int, state: SocketState) -> str:
        """Prints a line of words for what `$pids` hold, then a word for each socket on the port.

        A socket is theirs if its word is in that first line.
        """
        return f'echo "$pids"; lsof -t -nP -iTCP:{port} -sTCP:{state}'

    # Sensors

    has_sensor_files: bool = False  # Linux's, under /sys and /proc
    sensor_services: str = ""  # prints what only the system's services know
    charger_service: str = ""  # prints a line with `powered:` for each kind of charger
    hides_sensor_files: bool = False  # so that one which cannot be listed may be there for root
    max_temperature: float = 85.0  # for a device that sets none
    backstop_temperature: float = 85.0  # the same, where its caps and thermal status can be read
    hottest_zone_counts: bool = True  # otherwise the median of the CPU's zones does
    limits_come_and_go: bool = False  # by heat and boosts. Otherwise they are someone's settings
    cap_patience: float = 2.0  # seconds. A cap that is still for so long, while cool, is standing
    least_warm_up: float = 0.0  # seconds, for a governor to reach its top clock
    screen: Screen | None = None
    # For `doctor --dump`, by name: a command, and a pattern for its lines that tell of no person.
    dumped_services: Mapping[str, tuple[str, str]] = {}
    log_command: str | None = None  # follows the system's log, from now on

    def battery_file(self, profile: Profile) -> str | None:
        """A file that holds the charge in percent."""
        return None

    def reports_true_clock(self, profile: Profile) -> bool:
        # An idle core of an x86 host reports a low clock, whatever its limits.
        return not profile.cpu.arch.startswith("x86")

    # Tools

    executable_format: ExecutableFormat = "ELF"
    wheels_from: str | None = None  # the platform whose IREE wheel it gets. None needs `tools`
    android_abi: bool = False  # for `cpu_target`
    takes_python_wheels: bool = False  # its own Python can import a pushed manylinux wheel
    runs_host_builds: bool = True  # the tools of --iree-build, where the architecture fits
    profiler: str = "perf"
    no_wheel_advice: str = "Set `tools`"
    wrong_tool_advice: str = "Rebuild it, or remove `tools`"
    gpu_tools_advice: str = "its C library is too old for the wheel, so its GPU needs `tools`"
    # With this, a device that has `tools` is traced only by `traced_tools`, never by the wheel.
    traced_tools_advice: str | None = None

    def wheels_need_glibc(self, profile: Profile) -> bool:
        """Their programs then run with a C library pushed beside them, and load no GPU driver."""
        return False

    def wheel_tags(self, arch: str) -> list[str]:
        """For pip's --platform. Asked of the platform that `wheels_from` names."""
        return []
