# SPDX-License-Identifier: MIT
"""Finding sectors of interest while an image is scanned, so that it need not be read twice."""

from collections.abc import Callable, Iterator

import numpy as np

from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.source import BLOCK_SIZE, StoredSource
from keytrace.scanners.images.storage import Storage

SECTOR = 512

Finder = Callable[[memoryview], np.ndarray]
"""The offsets of the wanted sectors in some bytes that start at a sector."""


class SectorWatch(Storage):
    """Shows the finders whatever is read through it, in the thread that reads."""

    def __init__(self, source: StoredSource, *finders: Finder) -> None:
        self._source = source
        self._found: dict[Finder, list[np.ndarray]] = {finder: [] for finder in finders}
        self._seen: list[tuple[int, int]] = []
        self.size = source.size

    def take_all(self, address: int = 0) -> Iterator[Extent]:
        self._source.position = self.size
        if self.size:
            yield Extent(self, 0, self.size, address)

    def read_into(self, offset: int, buffer: memoryview) -> None:
        self._source.storage.read_into(offset, buffer)
        start = offset + -offset % SECTOR
        for finder, found in self._found.items():
            if len(offsets := finder(buffer[start - offset :])):
                found.append(offsets + start)
        self._seen.append((start, (offset + len(buffer)) // SECTOR * SECTOR))

    def found_by(self, finder: Finder) -> np.ndarray:
        """All its offsets, in order. What nobody has read yet is read now."""
        done = 0
        for start, end in sorted([*self._seen, (self.size, self.size)]):
            for offset in range(done, start, BLOCK_SIZE):
                self.read(offset, min(BLOCK_SIZE, start - offset))
            done = max(done, end)
        return np.unique(np.concatenate([np.empty(0, np.int64), *self._found[finder]]))
