# SPDX-License-Identifier: MIT
"""The filter that picks places where an AES schedule may lie.

Most words of a schedule are the XOR of the word before and the word nk before. That holds byte by
byte, survives word swaps and InvMixColumns, and recurs in every round. So a vectorised filter
need only test aligned words, at one distance for each key size and direction.
"""

from typing import Any

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.jit import compiled, inline, load8, load32, popcount, subroutine

# Given two neighbouring stored words, how many bytes on from the first their XOR is stored. It
# comes before them in a schedule that is stored forward, and after them in one stored backward.
DISTANCES = (-12, -20, -28, 20, 12, 36)
KEY_WORDS = (4, 6, 8, 4, 6, 8)
BLOCK = 256
_FILTER_ERRORS = 3
# Random bytes give 30, and the early rounds of the all-zero key 22.
_MIN_DISTINCT_OF_32 = 22


@inline
def _is_balanced(word: Any) -> Any:
    """Zeros, small numbers and masks satisfy XOR relations for dull reasons."""
    return np.uint32(popcount(np.uint32(word)) - 6) <= np.uint32(20)


@inline
def _holds(data: Array, position: int, distance: int, errors: int) -> Any:
    left, right = load32(data, position), load32(data, position + 4)
    third = load32(data, position + distance)
    return (
        (popcount(np.uint32(left ^ right ^ third)) <= np.uint32(errors))
        & _is_balanced(left)
        & _is_balanced(right)
        & _is_balanced(left ^ right)
    )


@inline
def relation_holds(data: Array, position: int, distance: int) -> Any:
    return _holds(data, position, distance, _FILTER_ERRORS)


@inline
def is_hit(data: Array, position: int) -> Any:
    return (
        relation_holds(data, position, DISTANCES[0])
        | relation_holds(data, position, DISTANCES[1])
        | relation_holds(data, position, DISTANCES[2])
        | relation_holds(data, position, DISTANCES[3])
        | relation_holds(data, position, DISTANCES[4])
        | relation_holds(data, position, DISTANCES[5])
    )


@compiled
def filter_blocks(data: Array, live: Array, blocks: Array) -> int:
    """List the blocks in which some aligned word is nearly the XOR of two others."""
    count = 0
    for span in live:
        for block in range(span.start, span.end, BLOCK):
            hits = np.uint32(0)
            for word in range(BLOCK // 4):
                hits = np.uint32(hits | np.uint32(is_hit(data, block + 4 * word)))
            blocks[count] = block
            count += hits != 0
    return count


@subroutine
def _recurs(data: Array, position: int, distance: int) -> bool:
    """Whether the relation also holds a word or some rounds away."""
    for offset in range(4, 36):
        for other in (position + offset, position - offset):
            if _holds(data, other, distance, 2 * _FILTER_ERRORS):
                return True
    return False


@subroutine
def distinct_bytes(data: Array, start: int, size: int) -> int:
    distinct = 0
    for quarter in range(4):
        seen = np.int64(0)
        for position in range(start, start + size):
            byte = np.int64(load8(data, position))
            seen |= np.int64(byte >> 6 == quarter) << (byte & 63)
        distinct += popcount(seen)
    return distinct


@subroutine
def is_promising(data: Array, position: int, distance: int) -> bool:
    """Whether a hit is worth a full search. Most are in tables, whose bytes vary little."""
    for before in (0, 12, 24):
        if distinct_bytes(data, position - before, 32) >= _MIN_DISTINCT_OF_32:
            return _recurs(data, position, distance)
    return False
