# SPDX-License-Identifier: MIT
"""LiME's `format=lime`: ranges of physical memory, each after a 32-byte header.

Specified in LiME's doc/README.md, under "LiME Memory Range Header Version 1 Specification".
Its `padded` and `raw` formats are raw images, and `compress=1` is a zlib wrapper.
"""

from collections.abc import Iterator

from keytrace.scanners.images.format import Format, starts_with
from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.limits import PartCount
from keytrace.scanners.images.problems import cut_short
from keytrace.scanners.images.ranges import (
    HEADER_SIZE,
    Range,
    find_headers,
    pack_range,
    parse_range,
    ranges,
)
from keytrace.scanners.images.source import Source, StoredSource
from keytrace.scanners.images.storage import Storage

SIGNATURE = b"EMiL\x01\x00\x00\x00"


def range_header(address: int, size: int) -> bytes:
    return pack_range(SIGNATURE, address, size)


def _read(source: Source) -> Iterator[Extent]:
    for address, declared in ranges(source, SIGNATURE):
        start, size = source.position, declared
        if isinstance(source, StoredSource):
            size = _true_size(source.storage, start, declared)
        if size < declared:
            source.problems.report(
                f"has {size:,} of the {declared:,} bytes of the range at {address:#x}; "
                "part of the capture is missing. Capture again, with timeout=0."
            )
        yield from source.take(size, address)
        if (present := source.position - start) < size:
            raise cut_short(f"{present:,} bytes into the range at {address:#x}")


def _true_size(storage: Storage, start: int, declared: int) -> int:
    """Where no header follows the range, look for one inside it.

    RAM can hold copies of the capture's own headers, so one counts only if its range ends well.
    """
    if not _ends_well(storage, start + declared):
        for offset, found in find_headers(storage, SIGNATURE, start, start + declared):
            if _ends_well(storage, offset + HEADER_SIZE + found.size):
                return offset - start
    return declared


def _ends_well(storage: Storage, end: int) -> bool:
    return end == storage.size or _range_at(storage, end) is not None


def _range_at(storage: Storage, offset: int) -> Range | None:
    return parse_range(storage.read(offset, HEADER_SIZE), SIGNATURE)


def _measure(source: Source) -> int | None:
    if not isinstance(source, StoredSource):
        return None
    offset = total = 0
    parts = PartCount(source.problems, "ranges")
    while found := _range_at(source.storage, offset):
        parts.add(found.size)
        offset += HEADER_SIZE + found.size
        total += found.size
    return total if offset == source.size else None


FORMATS = (Format("lime", starts_with(SIGNATURE[:4]), _read, _measure),)
