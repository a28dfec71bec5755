# SPDX-License-Identifier: MIT
"""AVML's compressed format: LiME's range header, a framed snappy stream, and its length as a u64.

Specified by src/image.rs in microsoft/avml and by framing_format.txt in google/snappy.
Uncompressed AVML output is LiME.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cramjam

from keytrace.scanners.images import codecs
from keytrace.scanners.images.format import Format, starts_with
from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.problems import Damage, Problems, cut_short
from keytrace.scanners.images.ranges import HEADER_SIZE, is_followed_at_once, ranges
from keytrace.scanners.images.source import BLOCK_SIZE, Source
from keytrace.scanners.images.storage import DecodedStorage

_SIGNATURE = b"AVML\x02\x00\x00\x00"
_STREAM_IDENTIFIER = b"\xff\x06\x00\x00sNaPpY"
_COMPRESSED, _UNCOMPRESSED = 0, 1
_FRAME_HEADER_SIZE = 4
_DATA_OFFSET = 8
_FULL_FRAME = 1 << 16
_LONGEST_FRAME = 2 * _FULL_FRAME
_LENGTH_SIZE = 8


class _Frame(NamedTuple):
    stored: bytearray
    size: int


def _read(source: Source) -> Iterator[Extent]:
    for address, size in ranges(source, _SIGNATURE):
        # A range of nothing but zeros may have only its header, or else an empty stream.
        if is_followed_at_once(source, _SIGNATURE, address + size):
            continue
        start = source.position
        if source.peek(_LENGTH_SIZE) != bytes(_LENGTH_SIZE):
            yield from _range(source, address, size)
        length = source.position - start
        field = source.read(_LENGTH_SIZE)
        if len(field) < _LENGTH_SIZE:
            raise cut_short(f"after the range at {address:#x}")
        if int.from_bytes(field, "little") != length:
            source.problems.report(
                f"is damaged: the range at {address:#x} has the wrong length. Capture again."
            )


def _range(source: Source, address: int, size: int) -> Iterator[Extent]:
    """Give the frames in groups that are decompressed only when they are read."""
    group: list[_Frame] = []
    given = found = 0
    try:
        while found < size:
            group.append(frame := _next_frame(source, address, found))
            found += frame.size
            if frame.size < _FULL_FRAME or found - given >= BLOCK_SIZE or found >= size:
                yield _extent(group, address + given, source.problems)
                group, given = [], found
    except Damage:
        if group:
            yield _extent(group, address + given, source.problems)
        raise
    if found > size:
        raise Damage(f"is damaged: the range at {address:#x} is too long. Capture again.")


def _next_frame(source: Source, address: int, found: int) -> _Frame:
    if source.peek(len(_STREAM_IDENTIFIER)) == _STREAM_IDENTIFIER:
        source.skip(len(_STREAM_IDENTIFIER))
    header = source.peek(_FRAME_HEADER_SIZE)
    length = _FRAME_HEADER_SIZE + int.from_bytes(header[1:], "little")
    size = 0
    if length <= _LONGEST_FRAME:
        stored = source.peek(length)
        if len(stored) < length:
            raise cut_short(f"{found:,} bytes into the range at {address:#x}")
        size = _frame_size(stored)
    if not 0 < size <= _FULL_FRAME:
        raise Damage(
            f"has a damaged snappy frame at offset {source.position:#x}, so the rest could not "
            "be decompressed. Copy or capture it again."
        )
    source.skip(length)
    return _Frame(stored, size)


def _frame_size(stored: bytearray) -> int:
    data = memoryview(stored)[_DATA_OFFSET:]
    if stored[0] == _UNCOMPRESSED:
        return len(data)
    try:
        return cramjam.snappy.decompress_raw_len(data) if stored[0] == _COMPRESSED else 0
    except cramjam.DecompressionError:
        return 0


def _extent(frames: list[_Frame], address: int, problems: Problems) -> Extent:
    def decode(index: int) -> bytes | bytearray:
        stored, size = frames[index]
        if data := codecs.framed_snappy(_STREAM_IDENTIFIER + stored, size):
            return data
        problems.report(
            f"is damaged at {address + index * _FULL_FRAME:#x}: a snappy frame fails its "
            "checksum. Copy or capture it again."
        )
        unchecked = stored[_DATA_OFFSET:]
        if stored[0] == _UNCOMPRESSED:
            return unchecked
        return codecs.snappy(unchecked, size) or bytes(size)

    size = sum(frame.size for frame in frames)
    return Extent(DecodedStorage(size, _FULL_FRAME, decode), 0, size, address)


FORMATS = (
    Format(
        "avml",
        starts_with(_SIGNATURE[:4]),
        _read,
        resembles=starts_with(_STREAM_IDENTIFIER, at=HEADER_SIZE),
    ),
)
