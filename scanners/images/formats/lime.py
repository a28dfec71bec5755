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
    HEADER,
    HEADER_SIZE,
    Range,
    find_headers,
    is_followed_at_once,
    parse_range,
    ranges,
)
from keytrace.scanners.images.source import Source, StoredSource, StreamSource
from keytrace.scanners.images.storage import Storage
from keytrace.scanners.images.zero_fill import SHORTEST_TAIL, filled_tails

SIGNATURE = b"EMiL\x01\x00\x00\x00"

_AVML_RANGE = 16 << 20
"""AVML writes this format too, in ranges of this size."""
_ROM = 16 << 20
_TIMED_OUT = "which LiME may have written in place of RAM after one slow page."


def range_header(address: int, size: int) -> bytes:
    return HEADER.pack(SIGNATURE, address, address + size - 1)


def _read(source: Source) -> Iterator[Extent]:
    whole: list[Range] = []
    ends_in_zeros = False
    for address, size in _true_ranges(source):
        start = source.position
        if size >= SHORTEST_TAIL and not ends_in_zeros:
            if isinstance(source, StreamSource):
                # A stream holds all that it looks ahead at.
                yield from source.take(size - SHORTEST_TAIL, address)
            tail = source.read_at(start + size - SHORTEST_TAIL, SHORTEST_TAIL)
            ends_in_zeros = tail == bytes(SHORTEST_TAIL)
        given = source.position - start
        yield from source.take(size - given, address + given)
        if (present := source.position - start) < size:
            raise cut_short(f"{present:,} bytes into the range at {address:#x}")
        whole.append(Range(address, size))
    if ends_in_zeros and _may_be_by_lime(whole):
        _check_zero_tails(source)


def _may_be_by_lime(whole: list[Range]) -> bool:
    """Other writers have no time-out. Only a converted dump of a guest holds a PC's firmware."""
    has_firmware = any(address + size == 1 << 32 and size <= _ROM for address, size in whole)
    return not has_firmware and sum(size == _AVML_RANGE for _, size in whole) < 2


def _true_ranges(source: Source) -> Iterator[Range]:
    for address, declared in ranges(source, SIGNATURE):
        if declared == _AVML_RANGE and is_followed_at_once(source, SIGNATURE, address + declared):
            continue  # AVML found only zeros there.
        size = declared
        if isinstance(source, StoredSource):
            size = _true_size(source.storage, source.position, declared)
        if size < declared:
            source.problems.report(
                f"has {size:,} of the {declared:,} bytes of the range at {address:#x}, as when "
                "LiME fails to write a page. Check the disk or the connection, and capture again."
            )
        yield Range(address, size)


def _check_zero_tails(source: Source) -> None:
    if not (again := source.reopen()):
        source.problems.report(
            f"has a range that ends in zeros, {_TIMED_OUT} To have them checked against the "
            "kernel's tables, save it to a file and scan that."
        )
        return
    extents = []
    for address, size in _true_ranges(again):
        extents.append(Extent(again.storage, again.position, size, address))
        again.skip(size)
    for tail in filled_tails(extents):
        source.problems.report(
            f"has {len(tail):,} bytes of zeros from {tail.start:#x} to the end of their range, "
            f"{_TIMED_OUT} Capture again, with timeout=0."
        )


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
