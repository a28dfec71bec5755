# SPDX-License-Identifier: MIT
"""Recovering the key of a located schedule that may have a few percent of its bits wrong.

Any nk consecutive words determine the whole schedule. So the XOR relations vote most errors away,
each window of words is expanded, and the expansion nearest to the stored bits is refined bit by
bit. Arrays of words are in the schedule's order; `stored` ones keep their InvMixColumns.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.engine.compiled import inline, kernel, popcount, subroutine
from keytrace.scanners.structures.aes.layouts import Layout, from_stored, is_mixed, to_stored
from keytrace.scanners.structures.aes.schedule import (
    LINEAR,
    STEPS,
    expand,
    schedule_of,
    to_bytes,
    unmix_column,
    word_count,
)

# Twice what losing 5% of the 1 bits costs. A wrong key that fits part of a schedule is further off.
_MAX_ERROR_RATE = 0.05
MIN_LENGTH = 48
"""The bytes of a schedule that it takes to confirm a key."""


@dataclass(frozen=True)
class Fit:
    """How well a key explains a stored schedule."""

    key: bytes
    offset: int
    """Where the round keys that are present begin, from the schedule's start."""
    length: int
    bit_errors: int
    partial: bool

    @property
    def is_certain(self) -> bool:
        if self.partial:
            return self.bit_errors == 0 and self.length >= MIN_LENGTH
        return self.bit_errors <= _MAX_ERROR_RATE * 8 * self.length


def read_stored(raw: bytes, layout: Layout) -> Array:
    rounds = np.frombuffer(raw, ">u4" if layout.swapped else "<u4").reshape(-1, 4)
    return (rounds[::-1] if layout.backward else rounds).astype(np.int64).ravel()


def fit(key: bytes, stored: Array, layout: Layout) -> Fit | None:
    """Compare a key's schedule with the stored one. None if no round key is there."""
    expected = schedule_of(key)
    if layout.decrypt:
        expected[4:-4] = unmix_column(expected[4:-4])
    wrong = np.bitwise_count((expected ^ stored).astype("<u4").view(np.uint8)).reshape(-1, 16)
    if layout.backward:
        wrong = wrong[::-1]
    # Decay seldom takes three bits from one byte, while most foreign bytes are that far off.
    present = ((wrong >= 3).sum(axis=1) <= 2).tobytes()
    count = max(map(len, present.split(b"\0")))
    if not count:
        return None
    first = present.index(b"\1" * count)
    last = first + count
    # A cut within the outermost word of a round key is no damage to the rest.
    if count > 4 and first > 0 and wrong[first, :4].any():
        first += 1
    if count > 4 and last < len(wrong) and wrong[last - 1, -4:].any():
        last -= 1
    span = wrong[first:last]
    return Fit(key, 16 * first, span.size, int(span.sum()), len(span) < len(wrong))


def repair(stored: Array, layout: Layout, first: int, last: int) -> bytes:
    """The key that best explains the stored words from `first` up to `last`."""
    best, trial, voted = np.zeros((3, word_count(layout.nk)), np.int64)
    _search(stored, layout, first, last, best, trial, voted)
    return to_bytes(best[: layout.nk])


@inline
def _violation(words: Array, layout: Layout, first: int, last: int, index: int) -> Any:
    """The bits in which the XOR relation for word `index` fails, or -1 if there is none."""
    nk = layout.nk
    if not first + nk <= index < last or STEPS[nk, index] != LINEAR:
        return -1
    if not is_mixed(layout, index) == is_mixed(layout, index - 1) == is_mixed(layout, index - nk):
        return -1
    return words[index] ^ words[index - 1] ^ words[index - nk]


@subroutine
def _vote(words: Array, layout: Layout, first: int, last: int, lost: int) -> None:
    """Flip the bits that fail all of their relations, starting with the best-checked words.

    `lost` is 1 or 0 to restore only bits of that value, or -1 for both.
    """
    for needed in (3, 2, 1):
        for index in range(first, last):
            checks, suspect = 0, 0xFFFFFFFF
            for relation in (index, index + 1, index + layout.nk):
                violation = _violation(words, layout, first, last, relation)
                checks += violation >= 0
                suspect &= violation
            if lost >= 0:
                suspect &= ~words[index] if lost else words[index]
            if checks >= needed:
                words[index] ^= suspect


@subroutine
def _distance(words: Array, stored: Array, layout: Layout, first: int, last: int) -> int:
    distance = 0
    for index in range(first, last):
        distance += popcount(to_stored(layout, index, words[index]) ^ stored[index])
    return distance


@inline
def _copy(target: Array, source: Array) -> None:
    for index in range(len(target)):
        target[index] = source[index]


@subroutine
def _try_windows(
    source: Array,
    stored: Array,
    layout: Layout,
    span: tuple[int, int],
    best: Array,
    trial: Array,
    flips: int,
) -> bool:
    """Expand each window of `source`, as it is or with each of `flips` bits flipped.

    Keeps the nearest in `best`, and returns whether that changed.
    """
    first, last = span
    nearest = before = _distance(best, stored, layout, first, last)
    for window in range(first, last - layout.nk + 1):
        for flip in range(max(flips, 1)):
            if nearest == 0:
                break
            for offset in range(layout.nk):
                mask = 1 << (flip & 31) if flips and flip >> 5 == offset else 0
                index = window + offset
                trial[index] = from_stored(layout, index, source[index] ^ mask)
            expand(trial, layout.nk, window)
            distance = _distance(trial, stored, layout, first, last)
            if distance < nearest:
                nearest = distance
                _copy(best, trial)
    return nearest < before


@kernel
def _search(
    stored: Array, layout: Layout, first: int, last: int, best: Array, trial: Array, voted: Array
) -> None:
    span = (first, last)
    expand(best, layout.nk, 0)
    for flips in (0, 32 * layout.nk):
        _try_windows(stored, stored, layout, span, best, trial, flips)
        for lost in (1, 0, -1):
            _copy(voted, stored)
            _vote(voted, layout, first, last, lost)
            _try_windows(voted, stored, layout, span, best, trial, flips)
    improved = True
    while improved:
        for index in range(len(best)):
            voted[index] = to_stored(layout, index, best[index])
        improved = _try_windows(voted, stored, layout, span, best, trial, 32 * layout.nk)
