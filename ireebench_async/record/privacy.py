"""Keeping secrets out of the files of a folder that may be shared.

In a file such as `run.json` each is a placeholder. `.private.json` beside it, which only its owner
can read, says what they stand for.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.core import events
from ireebench_async.core.device import Device
from ireebench_async.core.events import Event
from ireebench_async.core.secrets import HIDDEN, has_secret_name, looks_secret, without_secrets
from ireebench_async.support.files import replacing, to_json, write_atomically

PRIVATE = ".private.json"
_PLACEHOLDER = re.compile(rb'"[^"\n]*<hidden \d+>"')
_TEXT_WITH_URL = re.compile(rb'"[^"\n]*://(?:[^"\\\n]|\\.)*"')
# Shorter values would be found in texts that have nothing to do with them.
_SHORTEST_NAMED_SECRET = 4
_SHORTEST_OTHER_SECRET = 12


class _Private(Struct):
    format: int = 1
    hidden: dict[str, str] = {}  # by their placeholders


class Hider:
    def __init__(self) -> None:
        self._hidden: dict[str, str] = {}

    def hide(self, secret: str, shown: str = "") -> str:
        placeholder = f"{shown}<hidden {len(self._hidden) + 1}>"
        self._hidden[placeholder] = secret
        return placeholder

    def devices(self, devices: Iterable[Device]) -> tuple[Device, ...]:
        return tuple(map(self._device, devices))

    def _device(self, device: Device) -> Device:
        secrets = {name: value for name, value in device.env.items() if looks_secret(name, value)}
        env = device.env | {name: self.hide(value) for name, value in secrets.items()}
        return replace(device, env=env, recover=tuple(map(self.hide, device.recover)))

    def _address(self, quoted: re.Match[bytes]) -> bytes:
        text = msgspec.json.decode(quoted[0], type=str)
        shown = without_secrets(text)
        if shown == text:
            return quoted[0]
        return msgspec.json.encode(self.hide(text, f"{shown}?"))

    def write(self, path: Path, document: object) -> None:
        """For a document whose devices have been hidden. This sees to its addresses."""
        data = _TEXT_WITH_URL.sub(self._address, to_json(document, indent=True))
        if self._hidden:
            with replacing(path.with_name(PRIVATE)) as partial:
                descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
                with open(descriptor, "wb") as file:
                    file.write(to_json(_Private(hidden=self._hidden)))
        write_atomically(path, data)


def read_whole(path: Path) -> bytes:
    """With its secrets, if they are there and ours to read."""
    data = path.read_bytes()
    with suppress(OSError, UnicodeDecodeError, msgspec.DecodeError):
        private = msgspec.json.decode(path.with_name(PRIVATE).read_bytes(), type=_Private)
        for placeholder, secret in private.hidden.items():
            data = data.replace(msgspec.json.encode(placeholder), msgspec.json.encode(secret))
    return data


def lacks_secrets(document: object) -> bool:
    return bool(_PLACEHOLDER.search(msgspec.json.encode(document)))


class Scrubber:
    """For what tools print and errors say, which may repeat an address or the environment."""

    def __init__(self, devices: Iterable[Device]) -> None:
        secrets = {
            value
            for device in devices
            for name, value in device.env.items()
            if _is_worth_finding(name, value)
        }
        self._secrets = sorted(secrets, key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return without_secrets(text)

    def _changes(self, struct: Struct, names: Iterable[str]) -> dict[str, str]:
        texts = {name: getattr(struct, name) for name in names}
        return {name: self.text(it) for name, it in texts.items() if it and self.text(it) != it}

    def event(self, event: Event) -> Event:
        match event:
            case events.Note() | events.Output():
                return replace(event, text=self.text(event.text))
            case events.DeviceState() | events.Problem():
                return replace(event, detail=self.text(event.detail))
            case events.CaseFinished(result=result):
                if changes := self._changes(
                    result, ("error", "trace_error", "timeline_error", "verification")
                ):
                    return replace(event, result=replace(result, **changes))
        return event


def _is_worth_finding(name: str, value: str) -> bool:
    if has_secret_name(name):
        return len(value) >= _SHORTEST_NAMED_SECRET
    return looks_secret(name, value) and len(value) >= _SHORTEST_OTHER_SECRET
