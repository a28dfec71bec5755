# SPDX-License-Identifier: MIT
"""Plain bytes, and the chunks in them of a hibernation image whose swap header is gone."""

from collections.abc import Callable, Iterator

from keytrace.scanners.images.formats.swap.remnants import HEADERLESS_LAYER, Remnants, find_chunks
from keytrace.scanners.images.image import Extent, extent_of
from keytrace.scanners.images.sectors import SectorWatch
from keytrace.scanners.images.source import BLOCK_SIZE, Source, StoredSource


def read(source: Source) -> Iterator[Extent]:
    remnants = Remnants(source.problems, HEADERLESS_LAYER)
    if not isinstance(source, StoredSource):
        yield from read_stream(source, remnants, until=lambda: False)
        return
    watch = SectorWatch(source, find_chunks)
    yield from watch.take_all()
    yield from remnants.carve(source.read_at, watch.found_by(find_chunks))


def read_stream(source: Source, remnants: Remnants, until: Callable[[], bool]) -> Iterator[Extent]:
    """`until` is asked before each block."""
    while (block := source.peek(BLOCK_SIZE)) and not until():
        starts = find_chunks(memoryview(block)) + source.position
        yield from remnants.carve(source.read_at, starts)
        yield extent_of(block, source.position)
        source.skip(len(block))
