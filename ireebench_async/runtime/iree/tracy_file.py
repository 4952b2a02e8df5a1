"""Whether a .tracy file is whole. The capture tool exits 0 on a full disk."""

import os
from pathlib import Path

_MAGIC_BYTES = 4
# The newest form goes on with a byte for its compression and one for its number of streams.
_HEADER_BYTES = {b"tr\xfdP": 6, b"tlZ\x04": 4, b"tZst": 4}
_LENGTH_BYTES = 4


def flaw_in(path: Path) -> str | None:
    """After the header come blocks, each behind its length, up to the file's last byte."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        position = _HEADER_BYTES.get(file.read(_MAGIC_BYTES))
        if size and position is None:
            return "what the capture tool wrote is not a Tracy trace"
        while position and position < size:
            file.seek(position)
            length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
            position += _LENGTH_BYTES + length
            if not length:
                break
            if position == size:
                return None
    return f"the trace was cut short at {size:,} bytes. Is the disk full?"
