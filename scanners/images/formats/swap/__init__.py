# SPDX-License-Identifier: MIT
"""Linux swap areas, alone or on a whole disk, and the hibernation images in them.

Some secrets lie in plain swap pages and others show only after decompression, so an area is
given three times over: as it is, as the pages of its hibernation image, and as whatever else in
it still decompresses.
"""

from collections.abc import Iterator

from keytrace.scanners.images.format import Format
from keytrace.scanners.images.formats.swap import disk
from keytrace.scanners.images.formats.swap.area import decompress, find_header, has_image
from keytrace.scanners.images.formats.swap.remnants import find_chunks
from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.sectors import SectorWatch
from keytrace.scanners.images.source import Source, stored


def _is_swap(head: bytes) -> bool:
    return find_header(head) is not None


def _is_hibernation(head: bytes) -> bool:
    header = find_header(head)
    return header is not None and has_image(header)


def _read(source: Source) -> Iterator[Extent]:
    watch = SectorWatch(stored(source), find_chunks)
    yield from watch.take_all()
    yield from decompress(stored(source).storage, source.problems, watch.found_by(find_chunks))


FORMATS = (
    Format("hibernation", _is_hibernation, _read, random_access=True, last_resort=True),
    Format("swap", _is_swap, _read, random_access=True, last_resort=True),
    Format("disk", disk.is_partitioned, disk.read, last_resort=True),
)
