# SPDX-License-Identifier: MIT
"""The ways in which libraries store a schedule, and compiled access to one that is stored.

A decryption schedule has InvMixColumns applied to all but the outer two round keys. Linux and
OpenSSL store it backward, from the last round key to the first, and NSS stores it forward. Code
for a CPU that decrypts without InvMixColumns, such as POWER8, stores the encryption schedule
backward. A word-swapped schedule holds each word as a big-endian number, as OpenSSL's C code does
on a little-endian machine.
"""

from typing import Any, NamedTuple

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.jit import byte_swap, inline, load32, subroutine
from keytrace.scanners.structures.aes import schedule
from keytrace.scanners.structures.aes.schedule import mix_column, unmix_column, word_count

for _word_function in (
    schedule.double,
    schedule.rotate,
    schedule.feedback,
    mix_column,
    unmix_column,
    word_count,
):
    inline(_word_function)
subroutine(schedule.expand)


class Layout(NamedTuple):
    nk: int
    decrypt: bool
    backward: bool
    swapped: bool

    @property
    def name(self) -> str:
        usual, unusual = ("decrypt", "-forward") if self.decrypt else ("encrypt", "-backward")
        return usual + unusual * (self.decrypt != self.backward) + "-swapped" * self.swapped

    @property
    def size(self) -> int:
        return 4 * word_count(self.nk)

    def read(self, raw: bytes) -> Array:
        """The stored words in the schedule's order, with any InvMixColumns left on."""
        rounds = np.frombuffer(raw, ">u4" if self.swapped else "<u4").reshape(-1, 4)
        return (rounds[::-1] if self.backward else rounds).astype(np.int64).ravel()

    def stored(self, words: Array) -> Array:
        """What `read` gives for a schedule that has these words and no damage."""
        stored = words.copy()
        if self.decrypt:
            stored[4:-4] = unmix_column(words[4:-4])
        return stored


@inline
def slot_of(layout: Layout, index: int) -> int:
    """Which stored word holds word `index` of the schedule. It is its own inverse."""
    if layout.backward:
        return word_count(layout.nk) - 4 - (index & ~3) + (index & 3)
    return index


@inline
def is_mixed(layout: Layout, index: int) -> bool:
    return layout.decrypt and 4 <= index < word_count(layout.nk) - 4


@inline
def stored_word(data: Array, start: int, layout: Layout, index: int) -> Any:
    """Word `index` in the schedule's byte order, but with any InvMixColumns left on."""
    word = load32(data, start + 4 * slot_of(layout, index))
    return np.int64(byte_swap(word) if layout.swapped else word)


@inline
def from_stored(layout: Layout, index: int, word: Any) -> Any:
    return mix_column(word) if is_mixed(layout, index) else word


@inline
def to_stored(layout: Layout, index: int, word: Any) -> Any:
    return unmix_column(word) if is_mixed(layout, index) else word


@inline
def plain_word(data: Array, start: int, layout: Layout, index: int) -> Any:
    return from_stored(layout, index, stored_word(data, start, layout, index))
