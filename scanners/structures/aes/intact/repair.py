# SPDX-License-Identifier: MIT
"""Recovering the key of a located schedule that may have a few percent of its bits wrong.

The XOR relations vote most errors away, and the schedule that is nearest to the stored bits is
refined bit by bit. Arrays of words are as `Layout.read` gives them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.jit import compiled, inline, subroutine
from keytrace.scanners.structures.aes.fitting import (
    Channel,
    Sighting,
    bit_score,
    climb,
    copy,
    score,
    try_windows,
)
from keytrace.scanners.structures.aes.layouts import Layout
from keytrace.scanners.structures.aes.relations import has_relation
from keytrace.scanners.structures.aes.schedule import schedule_of, to_bytes

# Twice what losing 5% of the 1 bits costs. A wrong key that fits part of a schedule is further off.
_MAX_ERROR_RATE = 0.05
_EACH_ERROR_ALIKE = Channel(one_as_one=0, one_as_zero=-1, zero_as_zero=0, zero_as_one=-1)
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


def fit(key: bytes, stored: Array, layout: Layout) -> Fit | None:
    """Compare a key's schedule with the stored one. None if no round key is there."""
    expected = layout.stored(schedule_of(key))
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
    seen = Sighting(stored, layout, _EACH_ERROR_ALIKE, first, last)
    work = np.zeros((4, len(stored)), np.int64)
    best = work[3]
    top, is_exact = _search(seen, best, work[0], work[1])
    if not is_exact:
        climb(best, top, seen, work)
    return to_bytes(best[: layout.nk])


@inline
def _violation(words: Array, layout: Layout, first: int, last: int, index: int) -> Any:
    """The bits in which the XOR relation for word `index` fails, or -1 if there is none."""
    nk = layout.nk
    if not (first + nk <= index < last and has_relation(layout, index)):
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


@compiled
def _search(seen: Sighting, best: Array, trial: Array, voted: Array) -> tuple[int, bool]:
    """Leave the nearest schedule in `best`. Returns its score, and whether no bit is wrong."""
    perfect, top = 0, score(best, np.int64(0), seen)
    for word in seen.words[seen.first : seen.last]:
        perfect += bit_score(word, word, seen.channel)
    for flip in (False, True):
        top = try_windows(seen.words, flip, seen, top, best, trial)
        for lost in (1, 0, -1):
            if top == perfect:
                return top, True
            copy(voted, seen.words)
            _vote(voted, seen.layout, seen.first, seen.last, lost)
            top = try_windows(voted, flip, seen, top, best, trial)
    return top, False
