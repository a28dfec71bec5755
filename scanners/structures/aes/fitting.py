# SPDX-License-Identifier: MIT
"""Scoring schedules against the words that were seen, and moving to the one that fits them best.

Any nk consecutive words determine the whole schedule. So each such window is expanded, as it is or
with one bit flipped. Arrays of words are in the schedule's order, as `Layout.read` gives them.
"""

from typing import Any, NamedTuple

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.jit import compiled, inline, popcount, subroutine
from keytrace.scanners.structures.aes.layouts import Layout, from_stored, to_stored
from keytrace.scanners.structures.aes.schedule import expand

LOWEST = -(1 << 30)


class Channel(NamedTuple):
    """What one bit adds to a key's score: log P(seen | the key's bit) - log P(seen)."""

    one_as_one: int
    one_as_zero: int
    zero_as_zero: int
    zero_as_one: int


class Sighting(NamedTuple):
    """The stored words, of which those from `first` up to `last` count."""

    words: Array
    layout: Layout
    channel: Channel
    first: int
    last: int


@inline
def bit_score(true: Any, seen: Any, channel: Channel) -> Any:
    """The score of some bits, less a part that is the same whatever their true values are."""
    as_one = popcount(true & seen) * (channel.one_as_one - channel.zero_as_one)
    return as_one + popcount(true & ~seen) * (channel.one_as_zero - channel.zero_as_zero)


@inline
def copy(target: Array, source: Array) -> None:
    for index in range(len(target)):
        target[index] = source[index]


@subroutine
def score(words: Array, window: Any, seen: Sighting) -> int:
    """Complete the schedule from the nk words at `window`, and score it."""
    expand(words, seen.layout.nk, window)
    total = 0
    for index in range(seen.first, seen.last):
        stored = to_stored(seen.layout, index, words[index])
        total += bit_score(stored, seen.words[index], seen.channel)
    return total


@subroutine
def try_windows(
    stored: Array, flip: bool, seen: Sighting, top: int, best: Array, trial: Array
) -> int:
    """Keep in `best` the best expansion that scores above `top`, and return the new top score."""
    nk = seen.layout.nk
    variants = 32 * nk if flip else 1
    for window in range(seen.first, seen.last - nk + 1):
        for bit in range(variants):
            for index in range(window, window + nk):
                mask = 1 << (bit & 31) if flip and window + (bit >> 5) == index else 0
                trial[index] = from_stored(seen.layout, index, stored[index] ^ mask)
            total = score(trial, window, seen)
            if total > top:
                top = total
                copy(best, trial)
    return top


@compiled
def climb(words: Array, top: int, seen: Sighting, work: Array) -> tuple[int, int]:
    """Move from a schedule that scores `top` to the best one a bit away, until none is better.

    Returns its score and that of its best neighbour. `work` has room for three schedules.
    """
    while True:
        for index in range(len(words)):
            work[0, index] = to_stored(seen.layout, index, words[index])
        second = try_windows(work[0], True, seen, LOWEST, work[1], work[2])
        if second <= top:
            return top, second
        top = second
        copy(words, work[1])
