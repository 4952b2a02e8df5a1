"""Reading a .tracy file far enough to find names in it."""

import struct

import zstandard


def trace_bytes(path):
    data = path.read_bytes()
    assert data[:5] == b"tr\xfdP\x01"
    streams, at, blocks = (
        [zstandard.ZstdDecompressor().decompressobj() for _ in range(data[5])],
        6,
        [],
    )
    while at < len(data):
        (length,) = struct.unpack_from("<I", data, at)
        blocks.append(
            streams[len(blocks) % len(streams)].decompress(data[at + 4 : at + 4 + length])
        )
        at += 4 + length
    return b"".join(blocks)
