# SPDX-License-Identifier: MIT
"""How well stored words obey the relations of a schedule that is supposed to start somewhere."""

from typing import Any

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.jit import inline, subroutine
from keytrace.scanners.structures.aes.layouts import (
    Layout,
    from_stored,
    is_mixed,
    plain_word,
    slot_of,
    stored_word,
)
from keytrace.scanners.structures.aes.schedule import (
    LINEAR,
    STEPS,
    feedback,
    unmix_column,
    word_count,
)

# Evidence, in bits, from one byte of a relation that is wrong in so many bits.
_GAIN = np.array([7, 3, 0, -3, -4, -4, -4, -4, -4])[[byte.bit_count() for byte in range(256)]]
_GIVE_UP = 36


@inline
def _syndrome(data: Array, start: int, layout: Layout, index: int, previous: Any) -> Any:
    """Zero if word `index` follows from `previous` and the word nk before."""
    return (
        plain_word(data, start, layout, index)
        ^ plain_word(data, start, layout, index - layout.nk)
        ^ feedback(previous, STEPS[layout.nk, index])
    )


@inline
def _has_no_syndrome(data: Array, start: int, layout: Layout) -> bool:
    previous = plain_word(data, start, layout, layout.nk - 1)
    for index in range(layout.nk, word_count(layout.nk)):
        if _syndrome(data, start, layout, index, previous):
            return False
        previous = plain_word(data, start, layout, index)
    return True


@subroutine
def is_exact(data: Array, start: int, layout: Layout) -> bool:
    # With InvMixColumns a constant, each branch compiles to a loop without the other's tests.
    if layout.decrypt:
        return _has_no_syndrome(
            data, start, Layout(layout.nk, True, layout.backward, layout.swapped)
        )
    return _has_no_syndrome(data, start, Layout(layout.nk, False, layout.backward, layout.swapped))


@inline
def _gain(data: Array, start: int, layout: Layout, index: int, previous: Any) -> Any:
    wrong = _syndrome(data, start, layout, index, previous)
    if is_mixed(layout, index - 1):
        wrong = unmix_column(wrong)
    gain = 0
    for shift in (0, 8, 16, 24):
        gain += _GAIN[wrong >> shift & 0xFF]
    return gain


@inline
def _voted_word(data: Array, start: int, layout: Layout, index: int) -> Any:
    """Each bit by majority of the word itself and its two XOR relations."""
    nk, own = layout.nk, stored_word(data, start, layout, index)
    earlier = stored_word(data, start, layout, index - 1) ^ stored_word(
        data, start, layout, index - nk
    )
    later = stored_word(data, start, layout, index + nk) ^ stored_word(
        data, start, layout, index + nk - 1
    )
    return from_stored(layout, index, own & earlier | own & later | earlier & later)


@inline
def _is_inside(segment: Any, start: int, layout: Layout, index: int) -> Any:
    return segment.start <= start + 4 * slot_of(layout, index) <= segment.end - 4


@subroutine
def walk(
    data: Array, segment: Any, start: int, layout: Layout, index: int, step: int
) -> tuple[int, int, int]:
    """Follow the relations from `index` for as long as they hold.

    Returns the evidence, the S-boxes' share of it, and the last relation that added to it.
    """
    total = sbox = 0
    best = (0, 0, index - step)
    while (
        layout.nk <= index < word_count(layout.nk)
        and _is_inside(segment, start, layout, index)
        and _is_inside(segment, start, layout, index - layout.nk)
        and total > best[0] - _GIVE_UP
    ):
        gain = _gain(data, start, layout, index, plain_word(data, start, layout, index - 1))
        if STEPS[layout.nk, index] != LINEAR:
            # One wrong bit going into an S-box spoils a byte, or with InvMixColumns the word.
            voted = _voted_word(data, start, layout, index - 1)
            gain = max(gain, _gain(data, start, layout, index, voted) - 1)
            sbox += max(gain, -2)
        elif not stored_word(data, start, layout, index):
            # Zeros satisfy every XOR relation.
            gain = min(gain, 0)
        total += gain
        if total > best[0]:
            best = (total, sbox, index)
        index += step
    return best
