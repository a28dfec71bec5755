# SPDX-License-Identifier: MIT
"""Locating AES schedules: around each candidate, every start and layout is scored."""

from typing import Any

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.jit import compiled, inline, load64, subroutine
from keytrace.scanners.structures.aes.intact.candidates import (
    BLOCK,
    DISTANCES,
    KEY_WORDS,
    distinct_bytes,
    is_hit,
    is_promising,
    relation_holds,
)
from keytrace.scanners.structures.aes.intact.evidence import is_exact, walk
from keytrace.scanners.structures.aes.layouts import Layout, plain_word, slot_of
from keytrace.scanners.structures.aes.schedule import LINEAR, STEPS, word_count

LOCATION = np.dtype(
    [
        ("segment", "i4"),
        ("start", "i4"),  # of the whole schedule, even if that part is missing
        ("first", "i4"),  # the words from `first` up to `last` look present
        ("last", "i4"),
        ("nk", "i4"),
        ("decrypt", "?"),
        ("backward", "?"),
        ("swapped", "?"),
        ("fingerprint", "i8"),  # of the key; equal for copies of an undamaged schedule
    ],
    align=True,
)
MIN_BYTES = 32
"""No two locations are closer than this."""

_MIN_EVIDENCE = 110
# Tables and counters can be linear, so S-box relations must hold too. Two with a few errors,
# which is all that four damaged round keys offer, do only if the bytes look random as well.
_STRONG_SBOX_EVIDENCE = 50
_WEAK_SBOX_EVIDENCE = 20
_MIN_DISTINCT_OF_48 = 35


@inline
def _stored_range(start: int, layout: Layout, first: int, last: int) -> tuple[int, int]:
    low, high = slot_of(layout, first), slot_of(layout, last - 1)
    return start + 4 * min(low, high), start + 4 * max(low, high) + 4


@inline
def _usual_start(hit: int, nk: int, decrypt: bool, backward: bool) -> int:
    """The scan runs forwards, so an undamaged schedule is mostly hit at its first relations."""
    return hit - (16 if decrypt else 0) - (0 if backward else 4 * nk)


@subroutine
def _place(
    data: Array, segment: Any, hit: int, nk: int, distance: int
) -> tuple[int, int, Layout, int, int]:
    """Find the schedule that best explains a hit: evidence, start, layout, first, last."""
    size, backward = 4 * word_count(nk), distance > 0
    best = (0, 0, Layout(nk, backward, backward, False), 0, 0)
    # The rarer layout comes second, so that only promising hits pay for it.
    for decrypt in (backward, not backward):
        usual = _usual_start(hit, nk, decrypt, backward)
        lowest = max(hit - size, segment.start - 1)
        for start in range(min(usual + 3, segment.end - size), lowest, -1):
            if start == usual - 16 and not is_promising(data, hit, distance):
                return best
            for swapped in (False, True):
                layout = Layout(nk, decrypt, backward, swapped)
                if is_exact(data, start, layout):
                    return 7 * size, start, layout, 0, size // 4
        if not is_promising(data, hit, distance):
            return best

    # An unaligned schedule can be hit a little before its first relation.
    for start in range(hit + 2, hit + 6 - size, -1):
        for variant in range(4):
            layout = Layout(nk, backward != (variant > 1), backward, variant % 2 == 1)
            anchor = slot_of(layout, (hit + 6 - start) >> 2)
            if anchor < nk or STEPS[nk, anchor] != LINEAR:
                continue
            ahead, sbox_ahead, last = walk(data, segment, start, layout, anchor, 1)
            behind, sbox_behind, first = walk(data, segment, start, layout, anchor - 1, -1)
            evidence, sbox = ahead + behind, sbox_ahead + sbox_behind
            if evidence < max(_MIN_EVIDENCE, best[0] + 1) or sbox < _WEAK_SBOX_EVIDENCE:
                continue
            low, _ = _stored_range(start, layout, first - nk, last + 1)
            if (
                sbox >= _STRONG_SBOX_EVIDENCE
                or distinct_bytes(data, low, 48) >= _MIN_DISTINCT_OF_48
            ):
                best = (evidence, start, layout, first - nk, last + 1)
    return best


@subroutine
def _examine(data: Array, segment: Any, hit: int, location: Any) -> int:
    """Fill in the location of a schedule around the hit, and return its end, or 0."""
    for relation in range(len(DISTANCES)):
        distance, nk = DISTANCES[relation], KEY_WORDS[relation]
        if not relation_holds(data, hit, distance):
            continue
        evidence, start, layout, first, last = _place(data, segment, hit, nk, distance)
        if evidence:
            location.start, location.first, location.last = start, first, last
            location.nk, location.decrypt, location.backward, location.swapped = layout
            location.fingerprint = plain_word(data, start, layout, first) << 32 | plain_word(
                data, start, layout, first + nk - 1
            )
            return _stored_range(start, layout, first, last)[1]
    return 0


@inline
def _recognise(data: Array, segment: Any, hit: int, locations: Array, count: int) -> int:
    """Like `_examine` and much quicker, for a copy of a whole schedule that was found last."""
    earlier = locations[count - 1]
    size = 4 * word_count(earlier.nk)
    if 4 * (earlier.last - earlier.first) != size:
        return 0
    usual = _usual_start(hit, earlier.nk, earlier.decrypt, earlier.backward)
    for start in range(min(usual + 3, segment.end - size), max(usual - 8, segment.start - 1), -1):
        if load64(data, start) == load64(data, earlier.start):
            difference = np.uint64(0)
            for word in range(size // 8):
                difference |= load64(data, start + 8 * word) ^ load64(
                    data, earlier.start + 8 * word
                )
            if not difference:
                locations[count] = earlier
                locations[count].start = start
                return start + size
    return 0


@compiled
def locate(data: Array, blocks: Array, segments: Array, locations: Array) -> int:
    """Locate the schedules that start in each segment's own range, and return their number."""
    count = next_block = 0
    for number, segment in enumerate(segments):
        while next_block < len(blocks) and blocks[next_block] + BLOCK <= segment.start:
            next_block += 1
        position = segment.start + 3 & ~3
        previous_start = -BLOCK
        for block in blocks[next_block:]:
            if block >= segment.end:
                break
            position = max(position, block)
            while position < min(block + BLOCK, segment.end - 7):
                location, end = locations[count], 0
                if is_hit(data, position):
                    if count:
                        end = _recognise(data, segment, position, locations, count)
                    end = end or _examine(data, segment, position, location)
                if not end:
                    position += 4
                    continue
                position = max(position + MIN_BYTES, end & ~3)
                anchor = max(location.start, segment.start)
                # Damage can break one schedule into two stretches.
                repeated = abs(location.start - previous_start) < 4
                previous_start = location.start
                location.segment = number
                count += segment.own_start <= anchor < segment.own_end and not repeated
    return count
