# SPDX-License-Identifier: MIT
"""Reading a file by a map of where RAM lies in it."""

from collections.abc import Iterator

from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.problems import cut_short
from keytrace.scanners.images.source import Source

Segment = tuple[int, int, int]
"""An offset in the file, a size, and a physical address."""


def lay_out(source: Source, segments: list[Segment], other_layer: str) -> Iterator[Extent]:
    """Give every byte of the file once, whatever the map says."""
    missing = []
    for offset, size, address in sorted(segments):
        if offset >= source.position and address + size <= 1 << 64:
            yield from source.take(offset - source.position, source.position, other_layer)
            yield from source.take(size, address)
        else:
            source.problems.report(f"has a damaged map of RAM at {address:#x}. Capture again.")
        if source.position < offset + size:
            missing.append(address)
    yield from source.take_rest(other_layer)
    if missing:
        raise cut_short(f"before all of the RAM at {missing[0]:#x}")
