"""One holder at a time, enforced on the device, whatever the user, controller or work folder.

The folder holds `hold.N`, created exclusively, and the highest N owns the device. The owner rewrites
`beat.TOKEN` with the device's own clock, so controllers need not agree on the time. Taking over means
creating `hold.N+1`, which also fences the old owner out: each of its launches checks for that file.
"""

import os
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, TypeVar
from urllib.parse import quote_from_bytes, unquote_to_bytes

import anyio
import msgspec
from msgspec import Meta, Struct

from ireebench_async.core.errors import DeviceBusy, DeviceError, LeaseLost
from ireebench_async.core.hardware import Profile
from ireebench_async.core.text import integer, printable
from ireebench_async.support import controller, quiet
from ireebench_async.transport.base import Transport

EXPIRY_SECONDS = 20
BEAT_SECONDS = 4.0
BEAT_TIMEOUT = 9.0  # with BEAT_SECONDS, a silent device is noticed within 13 s
_POLL_SECONDS = 0.5
_TAKEN = "another sweep took over its lease"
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
        return printable(f"held by {self.person} since {_clock(self.since)} ({self.purpose})")


class Reservation(Struct, frozen=True):
    person: str
    note: str
    until: float

    def __str__(self) -> str:
        return printable(f"reserved by {self.person} until {_clock(self.until)}: {self.note}")


def _clock(moment: float) -> str:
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
    rows = [line.split() for line in listing.splitlines() if line.strip()]
    files = {name: rest for name, *rest in rows}
    state = LeaseState(undo=[row[1] for row in rows if row[0] == "undo" and len(row) > 1])
    reservation = decode(" ".join(files.get("reserved", [])), Reservation)
    state.reservation = reservation if reservation and reservation.until > time.time() else None
    state.generation = max(
        (integer(name[5:]) or 0 for name in files if name.startswith("hold.")), default=0
    )
    if not state.generation or f"free.{state.generation}" in files:
        return state
    record, *first_beat = files.get(f"hold.{state.generation}") or [""]
    holder = state.holder = decode(record, Holder)
    state.unreadable = holder is None
    if holder:
        boot, beat = [*(files.get(f"beat.{holder.token}") or first_beat), "", ""][:2]
        age = (integer("".join(files.get("now", []))) or 0) - (integer(beat) or 0)
        known_dead = holder.process_space == controller.process_space() and not controller.is_alive(
            holder.pid
        )
        state.alive = boot == (boot_id or "-") and age <= EXPIRY_SECONDS and not known_dead
    return state


class Lease:
    def __init__(
        self, transport: Transport, profile: Profile, purpose: str, token: str | None = None
    ) -> None:
        self._transport, self._boot_id, self._purpose = transport, profile.boot_id, purpose
        self.folder = (
            "/data/local/tmp/ireebench.lease"
            if profile.platform == "android"
            else quiet.SHARED_FOLDER
        )
        self.token = token or secrets.token_hex(8)
        self._generation, self._renewed_at = 0, 0.0
        self._now = (
            "now=$(date +%s)"
            if profile.platform == "macos"
            else "read now _ </proc/uptime; now=${now%.*}"
        )
        self._stamp = f"{profile.boot_id or '-'} $now"
        self._enter = (
            f"umask 0; [ -d {self.folder} ] || mkdir -p {self.folder}; cd {self.folder} || exit"
        )

    @property
    def fence(self) -> str:
        """A shell condition that is true only while the lease is still ours."""
        return f"[ -f {self.folder}/beat.{self.token} ] && [ ! -e {self.folder}/hold.{self._generation + 1} ]"

    def _listing(self) -> str:
        return (
            'echo now $now; for file in hold.* beat.* free.* undo reserved; do [ -f "$file" ] || continue; '
            'echo "$file"; while read -r line; do echo "$file $line"; done <"$file"; done; true'
        )

    async def state(self) -> LeaseState:
        script = f"cd {self.folder} 2>/dev/null || exit 0; {self._now}; {self._listing()}"
        return parse_state(await self._transport.check(script, "reading the lease"), self._boot_id)

    async def acquire(
        self, wait: float, waiting: Callable[[str], None], *, use_reservation: bool = False
    ) -> LeaseState:
        """Take the lease. Returns what was there: a holder in it never let go, and left work to undo."""
        deadline, told, unreadable_polls = anyio.current_time() + wait, "", 0
        while True:
            state = await self.state()
            occupant = state.occupant
            if isinstance(occupant, Holder) and occupant.token == self.token:
                occupant = None
            if (
                isinstance(occupant, Reservation)
                and use_reservation
                and occupant.person == controller.person()
            ):
                occupant = None
            unreadable_polls = unreadable_polls + 1 if state.unreadable else 0
            if occupant is None and not 0 < unreadable_polls < 6:
                if claimed := await self._claim(state.generation + 1):
                    state.undo = claimed.undo
                    return state
            elif occupant:
                if (
                    isinstance(occupant, Holder)
                    and (occupant.process_space, occupant.pid)
                    == (controller.process_space(), os.getpid())
                    and occupant.purpose == self._purpose
                ):
                    deadline = (
                        anyio.current_time() + wait
                    )  # another entry of this sweep for the same machine
                elif anyio.current_time() >= deadline:
                    raise DeviceBusy(str(occupant))
                if str(occupant) != told:
                    waiting(told := str(occupant))
            await anyio.sleep(_POLL_SECONDS)

    async def _claim(self, generation: int) -> LeaseState | None:
        me = Holder(
            self.token,
            self._transport.mark,
            controller.person(),
            self._purpose,
            time.time(),
            controller.process_space(),
            os.getpid(),
        )
        mine = f"hold.{generation}"
        script = f"""{self._enter}; {self._now}
            (set -C; : >{mine}) 2>/dev/null || {{ [ -e {mine} ] && exit 0; : >{mine}; exit 1; }}
            for file in hold.*; do [ "${{file#hold.}}" -gt {generation} ] && {{ rm -f {mine}; exit 0; }}; done
            echo {encode(me)} {self._stamp} >{mine} || {{ rm -f {mine}; echo "is the disk full?" >&2; exit 1; }}
            set -- beat.* free.*; for file in hold.*; do [ $file = {mine} ] || set -- "$@" "$file"; done
            rm -f "$@"; echo {self._stamp} >beat.{self.token}; {self._listing()}"""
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
        """Run a script only if the lease is still ours."""
        done = await self._transport.run(f"{self.fence} || exit 97\n{script}", timeout=timeout)
        if done.status == 97:
            raise LeaseLost(_TAKEN)
        if done.status:
            raise DeviceError(f"a command in {self.folder} {done.problem}")
        return done.text

    @property
    def renewal(self) -> str:
        """For a script behind the fence. Short launches carry it, and then need no heartbeat beside them."""
        # 1<> does not truncate, so a reader never finds the file empty.
        return f"{self._now}; echo {self._stamp} 1<>{self.folder}/beat.{self.token}"

    def note_renewal(self) -> None:
        self._renewed_at = anyio.current_time()

    async def beat(self) -> None:
        """Renew the lease. This is also how a silently cut link is noticed."""
        await self.guarded(f"{self.renewal}; true", timeout=BEAT_TIMEOUT)
        self.note_renewal()

    async def keep_alive(self) -> None:
        while True:
            if (due := self._renewed_at + BEAT_SECONDS) > anyio.current_time():
                await anyio.sleep_until(due)
            else:
                await self.beat()

    async def release(self, last_words: str = "") -> None:
        await self.guarded(f"{last_words}\numask 0; : >{self.folder}/free.{self._generation}")

    async def reserve(self, reservation: Reservation | None) -> None:
        write = f"echo {encode(reservation)} >reserved" if reservation else "true"
        await self._transport.check(
            f"{self._enter}; rm -f reserved; {write}", "writing the reservation"
        )
