# SPDX-License-Identifier: MIT
"""Which sectors can start a chunk: a test that is cheap enough for every sector of every image.

Specified by Documentation/staging/lzo.rst in Linux, and by doc/lz4_Block_format.md in lz4/lz4.
"""

from typing import Any

import numpy as np

from keytrace.scanners.images.formats.swap.chunk import (
    LENGTH_SIZE,
    LZO_END,
    MAP_GAPS,
    PAGE_SIZES,
    longest_chunk,
)
from keytrace.scanners.images.sectors import SECTOR
from keytrace.scanners.jit import compiled, load8, load32, load64, subroutine

# Neither LZO nor LZ4 gets more than 256 bytes out of one.
_SHORTEST, _LONGEST = min(PAGE_SIZES) // 256, longest_chunk(max(PAGE_SIZES))
_FIRST_PAGE = min(PAGE_SIZES)
_LZO_END = int.from_bytes(LZO_END, "little")
_LZ4_MORE, _LZ4_MIN_MATCH = 15, 4


def find(data: memoryview) -> np.ndarray:
    """A sector whose test runs past the end of the data is given the benefit of the doubt."""
    found = np.empty(len(data) // SECTOR, np.int64)
    return found[: _find(np.frombuffer(data, np.uint8), found)]


def starts_like_lz4(chunk: bytearray) -> bool:
    end = LENGTH_SIZE + int.from_bytes(chunk[:LENGTH_SIZE], "little", signed=True)
    return _starts_like_lz4(np.frombuffer(chunk, np.uint8), 0, end)


@subroutine
def _ends_like_lzo(data: np.ndarray, start: int, end: Any) -> bool:
    for gap in MAP_GAPS:
        if gap < end - start and (
            end + gap > len(data) or load32(data, end + gap - 4) >> 8 == _LZO_END
        ):
            return True
    return False


@subroutine
def _lz4_length(data: np.ndarray, position: int, limit: int, length: Any) -> tuple[int, int]:
    """Add the bytes that follow a full nibble. Returns the position after them, and the length."""
    more = length == _LZ4_MORE
    while more and position < limit:
        more = load8(data, position) == 0xFF
        length += load8(data, position)
        position += 1
    return position, length


@compiled
def _starts_like_lz4(data: np.ndarray, start: int, end: Any) -> bool:
    """Every match in the first page must lie in the output so far. A map page may follow that."""
    limit = min(start + _FIRST_PAGE, len(data))
    position, produced = start + LENGTH_SIZE, 0
    while position < limit:
        token = np.int64(load8(data, position))
        position, literals = _lz4_length(data, position + 1, limit, token >> 4)
        position, produced = position + literals, produced + literals
        if position >= end:
            return position == end and produced >= _FIRST_PAGE
        if position + 2 > limit:
            break
        if not 0 < load32(data, position - 2) >> 16 <= produced:
            return False
        position, matched = _lz4_length(data, position + 2, limit, token & _LZ4_MORE)
        produced += matched + _LZ4_MIN_MATCH
    return True


@compiled
def _find(data: np.ndarray, found: np.ndarray) -> int:
    count = 0
    for start in range(0, len(found) * SECTOR, SECTOR):
        length = np.int64(load64(data, start))
        if _SHORTEST <= length <= _LONGEST:
            end = start + LENGTH_SIZE + length
            if _ends_like_lzo(data, start, end) or _starts_like_lz4(data, start, end):
                found[count] = start
                count += 1
    return count
