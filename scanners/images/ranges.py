# SPDX-License-Identifier: MIT
"""The range header that LiME defined and AVML took over: signature, start, inclusive end."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from keytrace.scanners.images.problems import cut_short
from keytrace.scanners.images.source import BLOCK_SIZE, Source
from keytrace.scanners.images.storage import Storage

HEADER = struct.Struct("<8sQQ8x")
HEADER_SIZE = HEADER.size


class Range(NamedTuple):
    address: int
    size: int


def parse_range(header: bytes | bytearray, signature: bytes) -> Range | None:
    if len(header) < HEADER_SIZE:
        return None
    found, start, end = HEADER.unpack(header)
    return Range(start, end + 1 - start) if found == signature and start <= end else None


def ranges(source: Source, signature: bytes) -> Iterator[Range]:
    """Read a header whenever the caller has read the range before it, while there is one."""
    while found := parse_range(header := source.peek(HEADER_SIZE), signature):
        source.skip(HEADER_SIZE)
        yield found
    if 0 < len(header) < HEADER_SIZE and signature.startswith(header[: len(signature)]):
        raise cut_short(f"{len(header)} bytes into the range header at offset {source.position:#x}")


def is_followed_at_once(source: Source, signature: bytes, end: int) -> bool:
    """Whether the header that was just read has no bytes before that of a higher range."""
    following = parse_range(source.peek(HEADER_SIZE), signature)
    return following is not None and following.address >= end


def find_headers(
    storage: Storage, signature: bytes, start: int, end: int
) -> Iterator[tuple[int, Range]]:
    """Yield the offset and range of everything that looks like a header and begins before `end`."""
    for offset in range(start, min(end, storage.size), BLOCK_SIZE):
        block = storage.read(offset, min(BLOCK_SIZE, end - offset) + HEADER_SIZE - 1)
        at = -1
        while (at := block.find(signature, at + 1)) >= 0:
            if found := parse_range(block[at : at + HEADER_SIZE], signature):
                yield offset + at, found
