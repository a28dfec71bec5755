# SPDX-License-Identifier: MIT
"""Traces of mappings that gdb left out of a core without listing them.

A process that keeps a key in such a mapping also keeps the address that mmap gave it.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from keytrace.scanners.images.formats.elf.headers import Segment
from keytrace.scanners.images.formats.elf.notes import MappedFile
from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.source import BLOCK_SIZE

_PAGE = 4096
_MIDDLE_BITS = 0xFFF00000
"""Where these are all zero, a small number has more likely overwritten half of an old pointer."""
_KERNEL_HALF = 1 << 63
"""The vsyscall page lies there, right above every small negative number."""
_REACH = 64 << 20
"""Linux puts a new mapping right below an old one, so only the top of a wide gap counts."""


class StrayPointers:
    def __init__(self, loads: list[Segment], word: str) -> None:
        self._word = np.dtype(word)
        self._mapped = [(load.virtual, load.virtual + load.memory_size) for load in loads]
        self._gaps = _gaps(self._mapped)
        self._found = defaultdict[int, set[int]](set)
        """By the address of the extent that holds them."""

    def look_through(self, extent: Extent) -> None:
        for offset in range(0, extent.size, BLOCK_SIZE):
            count = min(BLOCK_SIZE, extent.size - offset) // self._word.itemsize
            words = np.empty(count, self._word)
            extent.read_into(offset, words.view(np.uint8).data)
            pages = words[(words & _PAGE - 1 == 0) & (words & _MIDDLE_BITS != 0)].astype(np.uint64)
            self._found[extent.address].update(_within(pages, self._gaps).tolist())

    def targets(self, files: list[MappedFile]) -> list[int]:
        """The pages pointed at that belong to neither a segment nor a mapped file."""
        gaps = _gaps([*self._mapped, *((file.start, file.end) for file in files)])
        # The start of a gap is also the end of a mapping, which much points to.
        gaps[gaps[:, 1] - gaps[:, 0] > _PAGE, 0] += 1
        pages = set[int]().union(*self._found.values())
        # glibc's loader unmaps its cache of library names, and keeps the address.
        for loader in (file for file in files if file.is_loader):
            pages -= self._found[loader.start]
        return sorted(_within(np.array(list(pages), np.uint64), gaps).tolist())


def _gaps(mapped: list[tuple[int, int]]) -> np.ndarray:
    def between() -> Iterator[tuple[int, int]]:
        reached = None
        for start, end in sorted(mapped):
            if reached is not None and reached < start < _KERNEL_HALF:
                yield max(reached, start - _REACH), start
            reached = max(reached or 0, end)

    return np.array(list(between()), np.uint64).reshape(-1, 2)


def _within(addresses: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    inside: np.ndarray = addresses[np.searchsorted(gaps.ravel(), addresses, "right") % 2 == 1]
    return inside
