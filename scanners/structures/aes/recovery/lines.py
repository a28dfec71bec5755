# SPDX-License-Identifier: MIT
"""The order in which the bytes of an encryption schedule are guessed.

A line is one byte of every nk-th word. Since w[i] = w[i - nk] ^ f(w[i - 1]), the bytes of a line
give the differences between those of the next, so that guessing one byte of the next gives all of
it. A route starts at a single byte, and its lines grow by a byte a step until they span the
schedule. After 4 nk guesses it is back at its first line, and a second lap needs no guess.
"""

from functools import cache
from typing import Any

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.jit import compiled, inline, load8, popcount, subroutine
from keytrace.scanners.structures.aes.fitting import Channel
from keytrace.scanners.structures.aes.recovery.channel import UNIT
from keytrace.scanners.structures.aes.schedule import LINEAR, SBOX, STEPS, word_count

LINE = np.dtype([(name, "i8") for name in ("word", "row", "length", "skip")])
"""A line's first word, its byte in each word, its length, and the bytes that lead the line before
it without bearing on it."""

LONGEST_LINE = 11


@cache
def routes(nk: int) -> Array:
    """Two laps of lines, for each byte that a route may start at. Index mod 4 is its row."""
    count = word_count(nk)
    starts = [(word, row) for word in range(count - 4 * nk, count - 1) for row in range(4)]
    return np.array([_laps(nk, word, row) for word, row in starts], LINE)


def _laps(nk: int, word: int, row: int) -> list[tuple[int, int, int, int]]:
    lines = [(word, row, 1, 0)]
    low = high = word
    while len(lines) < 8 * nk:
        skip = int(low + 1 < nk)
        low += 1 + (skip - 1) * nk
        high += 1 if high + 1 < word_count(nk) else 1 - nk
        row = (row - (low % nk == 0)) % 4
        lines.append((low, row, (high - low) // nk + 1, skip))
    return lines


def ranked_routes(seen: Array, nk: int, channel: Channel) -> Array:
    """Indices into `routes`, the most promising first."""
    costs = np.empty(len(routes(nk)))
    _rate_routes(routes(nk), nk, seen, channel, costs)
    return np.argsort(costs)


@inline
def difference(nk: int, word: int, row: int, previous: Any) -> Any:
    """What a byte of the line before adds to byte `row` of `word`."""
    step = STEPS[nk, word]
    if step == LINEAR:
        return previous
    return SBOX[previous] ^ (step if row == 0 else 0)


@subroutine
def follow(route: Array, nk: int, guesses: Array, schedule: Array) -> None:
    """Fill in the bytes of the schedule that has these guesses at the starts of its lines."""
    for level in range(8 * nk):
        line, before = route[level], route[max(level - 1, 0)]
        first, source = 4 * line.word + line.row, 4 * before.word + before.row
        schedule[first] = 0
        for i in range(1, line.length):
            previous = np.int64(load8(schedule, source + 4 * nk * (i - 1 + line.skip)))
            added = difference(nk, line.word + i * nk, line.row, previous)
            schedule[first + 4 * nk * i] = load8(schedule, first + 4 * nk * (i - 1)) ^ added
        lap = level % (4 * nk)
        shift = guesses[lap] ^ load8(schedule, 4 * route[lap].word + line.row)
        for i in range(line.length):
            schedule[first + 4 * nk * i] ^= shift


@inline
def _expected(if_one: float, if_zero: float) -> float:
    """The right key's mean score for a seen bit."""
    return float(if_one * np.exp2(if_one) + if_zero * np.exp2(if_zero)) / 2


@compiled
def _rate_routes(all_routes: Array, nk: int, seen: Array, channel: Channel, costs: Array) -> None:
    """Estimate how many wrong guesses keep up with the right one on each route.

    Routes that start where many charged bits survive are cheaper by orders of magnitude.
    """
    per_one = _expected(channel.one_as_one / UNIT, channel.zero_as_one / UNIT)
    per_zero = _expected(channel.one_as_zero / UNIT, channel.zero_as_zero / UNIT)
    for index in range(len(all_routes)):
        rivals = total = 0.0
        for line in all_routes[index, : 4 * nk]:
            ones = 0
            for i in range(line.length):
                ones += popcount(np.int64(load8(seen, 4 * (line.word + i * nk) + line.row)))
            bits = ones * per_one + (8 * line.length - ones) * per_zero
            rivals = (rivals + 1) * np.exp2(8 - bits)
            total += rivals
        costs[index] = total
