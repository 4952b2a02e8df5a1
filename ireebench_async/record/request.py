"""`run.json`: everything that a resume needs to go on in the same way."""

from pathlib import Path

import msgspec
from msgspec import Struct

from ireebench_async.core.device import Device
from ireebench_async.core.errors import NewerFormat, UsageError
from ireebench_async.core.result import RUN_FORMAT
from ireebench_async.core.settings import Settings
from ireebench_async.suite.suite import Suite

REQUEST = "run.json"


class Request(Struct, frozen=True, kw_only=True):
    format: int = RUN_FORMAT
    id: str = ""
    command: str = "run"
    created: float = 0.0
    settings: Settings
    suite: Suite
    devices: tuple[Device, ...]
    workstations: tuple[Device, ...] = ()
    only: tuple[tuple[str, str], ...] | None = None  # (slot, case) pairs, when not the whole plan
    queued: str | None = None  # the store, for a job of the shared queue


class _Version(Struct):
    format: int


def read_request(folder: Path) -> Request:
    try:
        data = (folder / REQUEST).read_bytes()
        version = msgspec.json.decode(data, type=_Version).format
        if version > RUN_FORMAT:
            raise NewerFormat(f"{folder}: has format", version, RUN_FORMAT)
        return msgspec.json.decode(data, type=Request)
    except OSError as error:
        raise UsageError(f"{folder}: not a run's folder: {REQUEST}: {error.strerror}.") from None
    except msgspec.DecodeError as error:
        raise UsageError(f"{folder / REQUEST}: damaged: {error}.") from None
