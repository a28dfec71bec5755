# SPDX-License-Identifier: MIT
"""Compressed chunks that no page map leads to any more.

Linux never erases a hibernation image. Its map or its header is lost to new swap pages, to a later
and smaller image, to mkswap or to wipefs, while most of its chunks stay. A chunk starts a page with
its own length, so it can be found without the map, though its physical addresses cannot.
"""

from collections.abc import Callable, Iterator

import numpy as np

from keytrace.scanners.images import codecs
from keytrace.scanners.images.formats.swap import chunk
from keytrace.scanners.images.image import Extent, extent_of
from keytrace.scanners.images.problems import Problems

REMNANT_LAYER = "hibernation-remnant"
"""Its addresses count the bytes recovered, in the order that they lie in the swap area."""
HEADERLESS_LAYER = "hibernation-headerless"
"""The same, for chunks that lie in no swap area."""

# Real chunks do not overlap, so each byte is read about once.
_MOST_REREADS, _FREE_BYTES = 16, 64 << 20

Read = Callable[[int, int], bytearray]
"""From an offset and a size. It gives less only at the end."""


def find_chunks(data: memoryview) -> np.ndarray:
    # Numba takes long to import, and opening an image does not need it.
    from keytrace.scanners.images.formats.swap import chunk_starts

    return chunk_starts.find(data)


class Remnants:
    """The remnants of one swap area, or those outside all."""

    def __init__(self, problems: Problems, layer: str) -> None:
        self._problems = problems
        self._layer = layer
        self._recovered = self._bytes_tried = 0
        self._next_by: int | None = None
        """After a full chunk, the last offset at which the next one can start."""

    def carve(self, read: Read, starts: np.ndarray) -> Iterator[Extent]:
        """`starts` are from `find_chunks`, in order."""
        for start in starts.tolist():
            if self._bytes_tried > _MOST_REREADS * start + _FREE_BYTES:
                self._problems.report(
                    "has too many places that look like chunks of a hibernation image to try them "
                    "all. If it holds no such image, scan it with --raw."
                )
            elif data := self._decompress(read, start):
                yield extent_of(data, self._recovered, self._layer)
                self._recovered += len(data)

    def _decompress(self, read: Read, start: int) -> bytes | bytearray | None:
        from keytrace.scanners.images.formats.swap.chunk_starts import starts_like_lz4

        first_page = read(start, min(chunk.PAGE_SIZES))
        length = int.from_bytes(first_page[: chunk.LENGTH_SIZE], "little")
        marker = start + chunk.LENGTH_SIZE + length - len(chunk.LZO_END)
        ends = [bytes(read(marker + gap, len(chunk.LZO_END))) for gap in chunk.MAP_GAPS]
        fitting = {codecs.lzo: chunk.LZO_END in ends, codecs.lz4: starts_like_lz4(first_page)}
        for codec in filter(fitting.get, fitting):
            for page_size, stored in self._readings(read, start, length):
                data = codec(chunk.compressed_data(stored), chunk.CHUNK_PAGES * page_size)
                if data and len(data) % page_size == 0:
                    is_full = len(data) == chunk.CHUNK_PAGES * page_size
                    pages = chunk.pages_for(length, page_size) + 1
                    self._note(start, start + pages * page_size if is_full else None)
                    return data
        return None

    def _readings(self, read: Read, start: int, length: int) -> Iterator[tuple[int, bytearray]]:
        """The chunk's bytes for each size of page that can have been in use."""
        for page_size in chunk.PAGE_SIZES:
            if length > chunk.longest_chunk(page_size):
                continue
            stored = read(start, (chunk.pages_for(length, page_size) + 1) * page_size)
            self._bytes_tried += len(stored)
            # The writer puts a map page wherever the last one fills up, even inside a chunk.
            for at in range(page_size, chunk.LENGTH_SIZE + length, page_size):
                if _looks_like_map(stored[at : at + 16]):
                    yield page_size, stored[:at] + stored[at + page_size :]
            yield page_size, stored

    def _note(self, start: int, next_by: int | None) -> None:
        if self._layer == HEADERLESS_LAYER:
            self._problems.report(
                "holds compressed parts of a hibernation image outside any swap area. Those in one "
                "piece were scanned, but without its header the rest cannot be found. Wipe them "
                "or, if this is an image of RAM, scan it with --raw."
            )
        elif self._next_by is not None and start > self._next_by:
            self._problems.report(
                "holds an old hibernation image with parts that no longer decompress. Scan it "
                "before swap is used or made again, or wipe the swap area."
            )
        self._next_by = next_by


def _looks_like_map(page: bytearray) -> bool:
    """Swap pages are handed out in runs, so a map page starts with consecutive page numbers."""
    first, second = (int.from_bytes(word, "little") for word in (page[:8], page[8:]))
    return 0 < first < 1 << 32 and second in (first + 1, 0)
