"""Reading a .tracy file far enough to find names in it."""

import struct
from itertools import cycle

import zstandard

MAGIC_FOR_ZSTD = b"tr\xfdP\x01"


def trace_bytes(path):
    """After the header come blocks with their lengths, dealt in turn to several zstd streams."""
    with path.open("rb") as file:
        assert file.read(len(MAGIC_FOR_ZSTD)) == MAGIC_FOR_ZSTD
        (count,) = file.read(1)
        streams = cycle([zstandard.ZstdDecompressor().decompressobj() for _ in range(count)])
        blocks = []
        while header := file.read(4):
            (length,) = struct.unpack("<I", header)
            blocks.append(next(streams).decompress(file.read(length)))
    return b"".join(blocks)


def timeline_slices(path):
    """The name of each slice that begins, read by Perfetto's own definitions."""
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

    events = (packet.track_event for packet in Trace.FromString(path.read_bytes()).packet)
    return [event.name for event in events if event.type == TrackEvent.TYPE_SLICE_BEGIN]
