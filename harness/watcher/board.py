# SPDX-License-Identifier: MIT
"""The file that the plugin and keytrace both map. board.h defines the layout."""

import mmap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from keytrace.errors import KeytraceError
from keytrace.harness.machine.scratch import ScratchFile

SIZE = 2**30  # sparse
FILTER_BITS, FILTER_MULTIPLIER = 22, 0x9E3779B1
CERTAIN_BITS = 64

SIGHTING = np.dtype(
    [(name, "<u8") for name in ("instruction", "address", "times", "longest_stay")]
    + [(name, "<u4") for name in ("pattern", "offset", "length", "copies_in_ram")]
    + [(name, "<u4") for name in ("in_window", "is_lone_word")]
)
HEADER = np.dtype(
    [(name, "<u8") for name in ("table", "window_is_open", "sighting_count", "overflowed")]
    + [("padding", "<u8", 4), ("spans", "<u8", (4, 2))]
    + [("cpus", "<u8", (16, 8)), ("sightings", SIGHTING, 65536)]
)


@dataclass(frozen=True)
class Patterns:
    """Byte strings of one length, a row each."""

    values: NDArray[np.uint8] = field(repr=False)
    bits: NDArray[np.uint8] = field(repr=False)
    """The information in each byte. A run counts once it holds CERTAIN_BITS."""
    word_offsets: Sequence[int] = ()
    """Where the 32-bit words lie that are reported even when stored alone."""


class Board:
    def __init__(self, file: ScratchFile) -> None:
        self._map = mmap.mmap(file.file.fileno(), SIZE)
        self._end = HEADER.itemsize
        self.header: Any = np.frombuffer(self._map, HEADER, 1)[0]

    @property
    def stores_by_cpu(self) -> list[int]:
        return [int(count) for count in self.header["cpus"][:, 0]]

    @property
    def sightings(self) -> Any:
        return self.header["sightings"][: self.header["sighting_count"]]

    def publish(self, groups: Sequence[Patterns]) -> None:
        """Supersede the table. Patterns are numbered in order, so new groups go at the end."""
        grams, words, lengths = [], [], list[int]()
        for group in groups:
            rows, length = group.values.shape
            windows = np.lib.stride_tricks.sliding_window_view(group.values, 4, axis=1)
            every = _grams(windows, len(lengths))
            # Padding makes grams that equal small numbers, which a guest stores all the time.
            grams.append(every[np.count_nonzero(windows, axis=2) > 1])
            for offset in group.word_offsets:
                words.append(every[group.bits[:, offset : offset + 4].sum(axis=1) == 32, offset])
            lengths += [length] * rows
        all_grams, all_words = _sorted(grams), _sorted(words)
        hashes = all_grams[:, 0] * np.uint32(FILTER_MULTIPLIER)

        table = [
            self._append(_bitmap(hashes)),
            *(self._append(all_grams), len(all_grams), self._append(all_words), len(all_words)),
            self._append(np.column_stack([np.cumsum(lengths) - lengths, lengths]).astype("<u4")),
            self._append(np.concatenate([group.values.ravel() for group in groups])),
            self._append(np.concatenate([group.bits.ravel() for group in groups])),
        ]
        self.header["table"] = self._append(np.array(table, "<u8"))

    def _append(self, array: NDArray[Any]) -> int:
        start = self._end
        self._end += array.nbytes + -array.nbytes % 8
        if self._end > SIZE:
            raise KeytraceError("the secrets have more forms than the store watcher can hold.")
        self._map[start : start + array.nbytes] = array.tobytes()
        return start


def _bitmap(hashes: NDArray[Any]) -> NDArray[np.uint8]:
    bitmap, places = np.zeros(2**FILTER_BITS // 8, np.uint8), hashes >> 32 - FILTER_BITS
    np.bitwise_or.at(bitmap, places // 8, (1 << places % 8).astype(np.uint8))
    return bitmap


def _grams(windows: NDArray[np.uint8], first_pattern: int) -> NDArray[np.uint32]:
    """(value, pattern, offset) for each four bytes of each row."""
    words = np.ascontiguousarray(windows).view("<u4")[..., 0]
    rows, offsets = np.indices(words.shape)
    return np.stack([words, rows + first_pattern, offsets], axis=2).astype(np.uint32)


def _sorted(grams: list[NDArray[np.uint32]]) -> NDArray[np.uint32]:
    joined = np.concatenate([np.empty((0, 3), np.uint32), *grams])
    return joined[np.argsort(joined[:, 0], kind="stable")]
