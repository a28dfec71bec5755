# SPDX-License-Identifier: MIT
"""One layer of an image as physical memory, to be read at any address."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache
from operator import itemgetter

import numpy as np

from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.source import BLOCK_SIZE

PAGE_SIZE = 4096
_CACHED_PAGES = 4096
_START = itemgetter(0)


class Unreadable(Exception):
    """The image lacks the page, or a walk has gone on for longer than sound structures allow."""


class PhysicalMemory:
    def __init__(self, extents: Iterable[Extent]) -> None:
        self._parts: list[tuple[int, int, Extent]] = []
        """The start and end of what shows of each extent, in order."""
        for extent in extents:
            self._lay_over(extent)
        self._page = lru_cache(_CACHED_PAGES)(self._read_page)
        self.pages = sum(end - start for start, end, _ in self._parts) // PAGE_SIZE
        self.reads_left = float("inf")
        """Set before each walk, since a damaged list can be a circle that never ends."""

    def read(self, address: int, size: int) -> bytes:
        self.reads_left -= 1
        if self.reads_left < 0:
            raise Unreadable
        first, within = divmod(address, PAGE_SIZE)
        if within + size <= PAGE_SIZE:
            return self._page(first)[within : within + size]
        frames = range(first, -(-(address + size) // PAGE_SIZE))
        return b"".join(map(self._page, frames))[within : within + size]

    def pages_starting_with(self, prefix: bytes) -> Iterator[int]:
        """The addresses of the pages that begin with these eight bytes."""
        block = np.empty(BLOCK_SIZE, np.uint8)
        wanted = int.from_bytes(prefix, "little")
        for start, end, extent in self._parts:
            for address in range(start + -start % PAGE_SIZE, end, BLOCK_SIZE):
                pages = block[: min(BLOCK_SIZE, end - address) // PAGE_SIZE * PAGE_SIZE]
                extent.read_into(address - extent.address, pages.data)
                for index in np.flatnonzero(pages.view("<u8")[:: PAGE_SIZE // 8] == wanted):
                    yield address + int(index) * PAGE_SIZE

    def _lay_over(self, extent: Extent) -> None:
        """A migration stream sends a page again when it changes, so the last copy counts."""
        start, end = extent.address, extent.address + extent.size
        first, last = (bisect_left(self._parts, at, key=_START) for at in (start, end))
        parts = [(start, end, extent)]
        if last and self._parts[last - 1][1] > end:
            parts.append((end, *self._parts[last - 1][1:]))
        if first and (before := self._parts[first - 1])[1] > start:
            self._parts[first - 1] = (before[0], start, before[2])
        self._parts[first:last] = parts

    def _read_page(self, frame: int) -> bytes:
        page, filled = bytearray(PAGE_SIZE), 0
        while filled < PAGE_SIZE:
            address = frame * PAGE_SIZE + filled
            index = bisect_right(self._parts, address, key=_START) - 1
            if index < 0 or self._parts[index][1] <= address:
                raise Unreadable
            _, end, extent = self._parts[index]
            part = memoryview(page)[filled : filled + end - address]
            extent.read_into(address - extent.address, part)
            filled += len(part)
        return bytes(page)
