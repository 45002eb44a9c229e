"""A second reader of the journal's container, written from docs/journal.md alone."""

import ctypes
import hashlib
import struct
from collections import namedtuple

HEADER, CHECKPOINT, RECORDS, SEAL = 1, 2, 3, 4
Block = namedtuple("Block", "type summary body previous")

zstd = ctypes.CDLL("libzstd.so.1")
zstd.ZSTD_getFrameContentSize.restype = ctypes.c_ulonglong
zstd.ZSTD_decompress.restype = ctypes.c_size_t


def unpack(frame):
    if not frame:
        return b""
    length = ctypes.c_size_t(len(frame))
    out = ctypes.create_string_buffer(zstd.ZSTD_getFrameContentSize(frame, length))
    assert zstd.ZSTD_decompress(out, ctypes.c_size_t(len(out)), frame, length) == len(out)
    return out.raw


def blocks(*paths):
    """The blocks of a bundle, or of a journal's segments from the first; the chain is checked."""
    chain = bytes(32)
    for path in paths:
        data = path.read_bytes()
        while data:
            assert data[:4] == b"\x89CGW"
            summary_length, body_length = struct.unpack_from("<II", data, 12)
            body, end = 28 + summary_length, 28 + summary_length + body_length
            assert data[20:24] == hashlib.sha256(data[28:body]).digest()[:4]
            assert data[24:28] == hashlib.sha256(data[:24]).digest()[:4]
            yield Block(data[8], data[28:body], unpack(data[body:end]), chain)
            chain = hashlib.sha256(chain + data[:end]).digest()
            assert data[end : end + 32] == chain
            data = data[end + 32 :]


def segments(state):
    return sorted(state.glob("journal/*.cgj"))


def contents(*paths):
    """Every byte that the files hold, unpacked."""
    return b"".join(block.summary + block.body for block in blocks(*paths))
