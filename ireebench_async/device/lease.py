"""One holder at a time, enforced on the device, whatever the user, controller or work folder.

The folder holds `hold.N`, created exclusively, and the highest N owns the device. The owner
rewrites `beat.TOKEN` with the device's own clock, so controllers need not agree on the time, and
lets go by creating `free.N`. Taking over means creating `hold.N+1`, which also fences the old owner
out: each of its launches checks for that file.

Other releases of ireebench use the same files at the same time, so their names and forms are fixed.
Every user can write there, so a file is only ever created anew, or checked to be no link.
"""

import os
import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from shlex import quote
from typing import Annotated, TypeVar
from urllib.parse import quote_from_bytes, unquote_to_bytes

import anyio
import msgspec
from msgspec import Meta, Struct

from ireebench_async.core.errors import DeviceBusy, DeviceError, LeaseLost
from ireebench_async.core.hardware import Profile
from ireebench_async.core.text import integer, printable
from ireebench_async.platforms.table import platform_of
from ireebench_async.support import controller
from ireebench_async.support.scripts import Script
from ireebench_async.transport.base import Transport

EXPIRY_SECONDS = 20
BEAT_SECONDS = 4.0
BEAT_TIMEOUT = 9.0  # with BEAT_SECONDS, a silent device is noticed within 13 s
TAKEN_OVER = "another sweep took over its lease"
_POLL_SECONDS = 0.5
_POLLS_OF_UNREADABLE = 6  # by then the record is not being written, and was cut short
_FENCED_OUT = 97  # the status of a guarded script that was not run
_UNKNOWN_BOOT = "-"
_ENTER = Script(__file__, "lease_enter.sh")
_CLAIM = Script(__file__, "lease_claim.sh")
_LIST = Script(__file__, "lease_list.sh")

T = TypeVar("T")
_Token = Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]


class Holder(Struct, frozen=True):
    token: _Token
    mark: _Token  # of its processes on the device
    person: str
    purpose: str
    since: float
    process_space: str
    pid: int

    def __str__(self) -> str:
        return printable(f"held by {self.person} since {_local_time(self.since)} ({self.purpose})")

    @property
    def is_this_process(self) -> bool:
        return self.process_space == controller.process_space() and self.pid == os.getpid()

    @property
    def is_known_dead(self) -> bool:
        """Only a controller that sees the same processes can tell."""
        is_visible = self.process_space == controller.process_space()
        return is_visible and not controller.is_alive(self.pid)


class Reservation(Struct, frozen=True):
    person: str
    note: str
    until: float

    def __str__(self) -> str:
        return printable(f"reserved by {self.person} until {_local_time(self.until)}: {self.note}")


def _local_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def encode(record: object) -> str:
    """One word that any shell's `echo` and `read` leave alone."""
    return quote_from_bytes(msgspec.json.encode(record), safe="")


def decode(word: str, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(unquote_to_bytes(word), type=kind)
    except msgspec.DecodeError:
        return None


@dataclass
class LeaseState:
    generation: int = 0
    holder: Holder | None = None  # the last one, unless it let go
    alive: bool = False
    unreadable: bool = False  # being written just now, or cut short
    reservation: Reservation | None = None
    undo: list[str] = field(default_factory=list)

    @property
    def abandoned(self) -> bool:
        return not self.alive and bool(self.holder or self.undo)

    @property
    def occupant(self) -> Holder | Reservation | None:
        return self.holder if self.alive else self.reservation


def parse_state(listing: str, boot_id: str) -> LeaseState:
    """From what `lease_list.sh` prints."""
    state = LeaseState()
    files: dict[str, list[str]] = {}  # the words of each file's last line
    for line in filter(str.strip, listing.splitlines()):
        name, *words = line.split()
        files[name] = words
        if name == "undo" and words:
            state.undo.append(words[0])

    reservation = decode(" ".join(files.get("reserved", [])), Reservation)
    if reservation and reservation.until > time.time():
        state.reservation = reservation

    state.generation = _highest_generation(files)
    if not state.generation or f"free.{state.generation}" in files:
        return state
    record, *first_beat = files.get(f"hold.{state.generation}") or [""]
    state.holder = decode(record, Holder)
    if state.holder is None:
        state.unreadable = True
        return state
    beat = files.get(f"beat.{state.holder.token}") or first_beat
    now = integer("".join(files.get("now", []))) or 0
    state.alive = _is_fresh(beat, now, boot_id) and not state.holder.is_known_dead
    return state


def _highest_generation(files: Mapping[str, object]) -> int:
    numbers = [name.removeprefix("hold.") for name in files if name.startswith("hold.")]
    return max((integer(number) or 0 for number in numbers), default=0)


def _is_fresh(beat: list[str], now: int, boot_id: str) -> bool:
    """A beat is two words: the id of the boot, and the time on the device's clock."""
    words = iter(beat)
    boot = next(words, "")
    moment = integer(next(words, "")) or 0
    return boot == (boot_id or _UNKNOWN_BOOT) and now - moment <= EXPIRY_SECONDS


class Lease:
    def __init__(
        self, transport: Transport, profile: Profile, purpose: str, token: str | None = None
    ) -> None:
        """The `token` of an earlier `Lease` lets a sweep that lost the device take it back."""
        platform = platform_of(profile)
        self.folder = platform.lease_folder
        self.token = token or secrets.token_hex(8)
        self._transport = transport
        self._purpose = purpose
        self._boot_id = profile.boot_id or _UNKNOWN_BOOT
        self._read_clock = platform.clock_script
        self._generation = 0
        self._renewed_at = 0.0

    @property
    def fence(self) -> str:
        """A shell condition that is true only while the lease is still ours."""
        successor = f"{self.folder}/hold.{self._generation + 1}"
        has_no_link = f"[ ! -L {self.folder} ] && [ ! -L {self._beat_file} ]"
        return f"[ -f {self._beat_file} ] && [ ! -e {successor} ] && {has_no_link}"

    @property
    def renewal(self) -> str:
        """For a script behind the fence. Short launches carry it, and so need no heartbeat."""
        # 1<> does not truncate, so a reader never finds the file empty.
        return f"{self._read_clock}; echo {self._boot_id} $now 1<>{self._beat_file}"

    @property
    def _beat_file(self) -> str:
        return f"{self.folder}/beat.{self.token}"

    @property
    def _enter_to_write(self) -> str:
        return _ENTER.with_variables(folder=self.folder)

    async def state(self) -> LeaseState:
        script = f"cd {self.folder} 2>/dev/null || exit 0; {self._read_clock}\n{_LIST.text}"
        listing = await self._transport.check(script, "reading the lease")
        return parse_state(listing, self._boot_id)

    async def acquire(
        self, wait: float, waiting: Callable[[str], None], *, use_reservation: bool = False
    ) -> LeaseState:
        """Take the lease, or raise `DeviceBusy` after `wait` seconds.

        Returns what was there before. A holder in that never let go, and left work to undo.
        """
        deadline = anyio.current_time() + wait
        announced = ""
        unreadable_polls = 0
        while True:
            state = await self.state()
            unreadable_polls = unreadable_polls + 1 if state.unreadable else 0
            may_be_half_written = 0 < unreadable_polls < _POLLS_OF_UNREADABLE
            occupant = self._in_the_way(state, use_reservation=use_reservation)
            if occupant:
                if self._is_sibling(occupant):
                    deadline = anyio.current_time() + wait
                elif anyio.current_time() >= deadline:
                    raise DeviceBusy(str(occupant))
                if str(occupant) != announced:
                    announced = str(occupant)
                    waiting(announced)
            elif not may_be_half_written:
                claimed = await self._claim(state.generation + 1)
                if claimed:
                    state.undo = claimed.undo  # the last holder may have added to it meanwhile
                    return state
            await anyio.sleep(_POLL_SECONDS)

    def _in_the_way(
        self, state: LeaseState, *, use_reservation: bool
    ) -> Holder | Reservation | None:
        occupant = state.occupant
        if isinstance(occupant, Holder) and occupant.token == self.token:
            return None
        is_ours = isinstance(occupant, Reservation) and occupant.person == controller.person()
        if is_ours and use_reservation:
            return None
        return occupant

    def _is_sibling(self, occupant: Holder | Reservation) -> bool:
        """Whether it is this sweep, through another entry for the same machine."""
        if not isinstance(occupant, Holder):
            return False
        return occupant.is_this_process and occupant.purpose == self._purpose

    async def _claim(self, generation: int) -> LeaseState | None:
        """The state once the lease is ours, or None if someone else was quicker."""
        holder = Holder(
            token=self.token,
            mark=self._transport.mark,
            person=controller.person(),
            purpose=self._purpose,
            since=time.time(),
            process_space=controller.process_space(),
            pid=os.getpid(),
        )
        claim = _CLAIM.with_variables(
            generation=generation, token=self.token, holder=encode(holder), boot=self._boot_id
        )
        script = "\n".join([self._enter_to_write, self._read_clock, claim, _LIST.text])
        done = await self._transport.run(script)
        if done.status:
            raise DeviceError(f"writing the lease in {self.folder} {done.problem}")
        state = parse_state(done.text, self._boot_id)
        if not state.holder or state.holder.token != self.token:
            return None
        self._generation = generation
        self.note_renewal()
        return state

    async def guarded(self, script: str, *, timeout: float = 60) -> str:
        """Run a script that must succeed, but only if the lease is still ours."""
        fenced = f"{self.fence} || exit {_FENCED_OUT}\n{script}"
        done = await self._transport.run(fenced, timeout=timeout)
        if done.status == _FENCED_OUT:
            raise LeaseLost(TAKEN_OVER)
        if done.status:
            raise DeviceError(f"a command in {self.folder} {done.problem}")
        return done.text

    def note_renewal(self) -> None:
        self._renewed_at = anyio.current_time()

    async def beat(self) -> None:
        """Renew the lease. This is also how a silently cut link is noticed."""
        await self.guarded(f"{self.renewal}; true", timeout=BEAT_TIMEOUT)
        self.note_renewal()

    async def keep_alive(self) -> None:
        while True:
            due = self._renewed_at + BEAT_SECONDS  # a launch may put this off while we sleep
            if due > anyio.current_time():
                await anyio.sleep_until(due)
            else:
                await self.beat()

    async def release(self, last_script: str = "") -> None:
        let_go = f'create free.{self._generation} ""'
        await self.guarded("\n".join([last_script, self._enter_to_write, let_go]))

    async def write_undos(self, lines: Iterable[str]) -> None:
        """Replace the record of what is to be undone, in one step."""
        script = "rm -f undo"
        if text := "\n".join(lines):
            partial = f"undo.{self.token}"
            # `mv` would move into a folder that a link leads to.
            replace = f"{{ [ ! -L undo ] || rm -f undo; }} && mv -f {partial} undo"
            script = f"create {partial} {quote(text)} && {replace}"
        await self.guarded(f"{self._enter_to_write}\n{script}")

    async def reserve(self, reservation: Reservation | None) -> None:
        """None removes the reservation."""
        write = f"create reserved {encode(reservation)}" if reservation else "rm -f reserved"
        script = f"{self._enter_to_write}\n{write}"
        await self._transport.check(script, "writing the reservation")


class NoLease(Lease):
    """For restoring a device whose disk has no room for a lease, so that nobody can have one."""

    @property
    def fence(self) -> str:
        return "true"

    @property
    def renewal(self) -> str:
        return "true"
