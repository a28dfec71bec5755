# SPDX-License-Identifier: MIT
"""A whole disk, and the swap areas on it.

The MBR and GPT are specified in chapter 5 of the UEFI specification. They only mark the image as
a disk. Swap areas are found by their own headers, at any sector, which also finds those in
logical volumes, in partitions of the wrong type and in deleted ones.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from keytrace.scanners.images.formats.swap import area, headerless
from keytrace.scanners.images.formats.swap.chunk import PAGE_SIZES
from keytrace.scanners.images.formats.swap.hibernation import SwapHeader
from keytrace.scanners.images.formats.swap.remnants import HEADERLESS_LAYER, Remnants, find_chunks
from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.problems import Damage
from keytrace.scanners.images.sectors import SECTOR, SectorWatch
from keytrace.scanners.images.source import BLOCK_SIZE, Source, StoredSource
from keytrace.scanners.images.spool import spool

MAX_AREAS = 256

_VERSION_AT, _VERSION = 1024, b"\x01\0\0\0"
_SIGNATURE_ENDS = np.frombuffer(b"".join(name[-8:] for name in area.SIGNATURES), "<u8")


def is_partitioned(head: bytes) -> bool:
    flags, types = head[446:510:16], head[450:510:16]
    has_mbr = head.startswith(b"\x55\xaa", 510) and set(flags) <= {0, 0x80} and any(types)
    return has_mbr or any(head.startswith(b"EFI PART", sector) for sector in (SECTOR, 4096))


def read(source: Source) -> Iterator[Extent]:
    outside = Remnants(source.problems, HEADERLESS_LAYER)
    if not isinstance(source, StoredSource):
        # A stream is copied only from its first swap area on, and not at all if it has none.
        yield from headerless.read_stream(source, outside, until=lambda: _area_is_near(source))
        if not source.peek(1):
            return
    address, rest = source.position, spool(source)
    watch = SectorWatch(rest, find_chunks, _find_signatures)
    yield from watch.take_all(address)

    starts = watch.found_by(find_chunks)
    is_outside = np.ones(len(starts), bool)
    headers = _headers(rest, watch.found_by(_find_signatures))
    for number, (start, header) in enumerate(headers, start=1):
        if number > MAX_AREAS:
            raise Damage(f"has more than {MAX_AREAS} swap areas. Scan each partition by itself.")
        storage = Extent(rest.storage, start, min(header.area_size, rest.size - start))
        inside = slice(*starts.searchsorted([start, start + storage.size]))
        is_outside[inside] = False
        for extent in area.decompress(storage, source.problems, starts[inside] - start):
            # Two images hold different pages at one address.
            yield extent if number == 1 else replace(extent, layer=f"{extent.layer}-{number}")
    yield from outside.carve(rest.read_at, starts[is_outside])


def _area_is_near(source: Source) -> bool:
    ahead = memoryview(source.peek(BLOCK_SIZE + max(PAGE_SIZES)))
    return any(_headers(source, _find_signatures(ahead) + source.position))


def _find_signatures(data: memoryview) -> np.ndarray:
    """The sectors that end in one."""
    words = SECTOR // 8
    sector_ends = np.frombuffer(data, "<u8", len(data) // 8)[words - 1 :: words]
    return np.flatnonzero(np.isin(sector_ends, _SIGNATURE_ENDS)) * SECTOR


def _headers(source: Source, signed_sectors: np.ndarray) -> Iterator[tuple[int, SwapHeader]]:
    lowest = 0 if isinstance(source, StoredSource) else source.position
    for sector in signed_sectors.tolist():
        for page_size in PAGE_SIZES:
            # Programs that handle swap hold the signatures too, but not the version before them.
            if (
                (start := sector + SECTOR - page_size) >= lowest
                and source.read_at(start + _VERSION_AT, len(_VERSION)) == _VERSION
                and (header := area.find_header(bytes(source.read_at(start, page_size))))
                and header.page_size == page_size
            ):
                yield start, header
