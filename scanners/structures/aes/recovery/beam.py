# SPDX-License-Identifier: MIT
"""Repair of an encryption schedule, by a beam search along a route of lines.

A node's score is its evidence less 8 bits for each guess, so the right one climbs while the wrong
ones sink. Each bit of a guess affects only that bit of the bytes in its line. So a node's 256
children need not be tried: eight sums give the best one, and the price of flipping each bit.
"""

import time
from math import inf, log2
from typing import Any, NamedTuple

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.jit import compiled, inline, load8, load64, subroutine
from keytrace.scanners.structures.aes.fitting import LOWEST, Channel, bit_score, copy
from keytrace.scanners.structures.aes.recovery.channel import UNIT
from keytrace.scanners.structures.aes.recovery.lines import LONGEST_LINE, difference, follow
from keytrace.scanners.structures.aes.schedule import word_count

# A byte's bits, one in each byte of a word, so that one addition counts all eight.
_SPREAD = np.array([sum((byte >> bit & 1) << 8 * bit for bit in range(8)) for byte in range(256)])
# Nodes this many bits below an even share of the beam's probability are not worth keeping.
_SLACK_BITS = 14
_PULL, _GUIDED_SLACK = UNIT // 8, 56 * UNIT
_BINS = 64 * UNIT
_PRICES, _HISTOGRAM = 0, 8


class _Guide(NamedTuple):
    schedule: Array
    pull: int
    """What a node gains for each bit that agrees with `schedule`, and loses for each other."""
    slack: int
    """How far below the best node another may lie."""


def best_schedules(
    seen: Array,
    route: Array,
    channel: Channel,
    width: int,
    deadline: float = inf,
    near: Array | None = None,
) -> list[Array]:
    """The words of the two likeliest schedules that the beam reaches, or of none.

    `seen` holds the bytes in the schedule's own order. Given the words of a schedule to stay
    `near`, the beam fills with that schedule's relatives and not with chance fits.
    """
    nk = len(route) // 8
    if near is None:
        guide = _Guide(seen, 0, int(UNIT * (log2(width) + _SLACK_BITS)))
    else:
        guide = _Guide(near.astype("<u4").view(np.uint8), _PULL, _GUIDED_SLACK)
    # A link is the index of a node's parent, times 256, plus its guess.
    links = np.empty((4 * nk, width), np.int32)
    children = np.empty((2, 2 * width + 257), np.int32)
    lines = np.zeros((2, width, LONGEST_LINE), np.uint8)
    scores, work = np.zeros(width, np.int32), np.empty(_HISTOGRAM + _BINS, np.int64)
    count = 1
    for level in range(4 * nk):
        count = _advance(
            route, level, nk, seen, channel, guide, count, lines, scores, links, children, work
        )
        if not count or time.monotonic() > deadline:
            return []
    schedules = np.empty((3, 4 * word_count(nk)), np.uint8)
    _finish(route, nk, seen, channel, count, links, work, schedules)
    return list(schedules[: min(count, 2)].view("<u4").astype(np.int64))


@subroutine
def _trim(children: Array, count: int, width: int, floor: int, work: Array) -> tuple[int, int]:
    """Keep the best `width` children at or above `floor`. Returns their count and a new floor."""
    work[_HISTOGRAM:] = 0
    for child in range(count):
        if children[0, child] >= floor:
            work[_HISTOGRAM + min(children[0, child] - floor, _BINS - 1)] += 1
    cut, ties = _BINS - 1, width
    while cut and work[_HISTOGRAM + cut] < ties:
        ties -= work[_HISTOGRAM + cut]
        cut -= 1
    floor += cut
    kept = 0
    for child in range(count):
        score = children[0, child]
        ties -= score == floor
        children[0, kept], children[1, kept] = score, children[1, child]
        kept += (score > floor) | ((score == floor) & (ties >= 0))
    return kept, floor + (kept == width)


@inline
def _price_bits(
    counts: Any, length: int, channel: Channel, guide: _Guide, work: Array
) -> tuple[int, int]:
    """The best guess and its score. `counts` are by bit and for the guess 0: the ones seen, those
    that the line has too, the line's other ones, and its bits that differ from the guide."""
    ones, agreeing, extra, astray = counts
    guess = total = 0
    for bit in range(8):
        seen_ones = ones >> 8 * bit & 0xFF
        both, only_line = agreeing >> 8 * bit & 0xFF, extra >> 8 * bit & 0xFF
        only_seen, neither = seen_ones - both, length - seen_ones - only_line
        if_clear = both * channel.one_as_one + only_seen * channel.zero_as_one
        if_clear += only_line * channel.one_as_zero + neither * channel.zero_as_zero
        if_set = only_seen * channel.one_as_one + both * channel.zero_as_one
        if_set += neither * channel.one_as_zero + only_line * channel.zero_as_zero
        pull = guide.pull * (length - 2 * (astray >> 8 * bit & 0xFF))
        if_clear, if_set = if_clear + pull, if_set - pull
        guess |= (if_set > if_clear) << bit
        total += max(if_set, if_clear)
        work[_PRICES + bit] = abs(if_set - if_clear)
    return guess, total


@compiled
def _advance(
    route: Array,
    level: int,
    nk: int,
    seen: Array,
    channel: Channel,
    guide: _Guide,
    count: int,
    lines: Array,
    scores: Array,
    links: Array,
    children: Array,
    work: Array,
) -> int:
    """Replace the `count` nodes by their best children, and return how many those are."""
    line, width = route[level], len(scores)
    word, row, length, skip = line.word, line.row, line.length, line.skip
    parents, first = lines[level & 1], 4 * word + row
    floor, born, ones = -guide.slack, 0, 0
    for i in range(length):
        ones += _SPREAD[load8(seen, first + 4 * nk * i)]
    for node in range(count):
        byte = agreeing = extra = 0
        astray = _SPREAD[load8(guide.schedule, first)]
        for i in range(1, length):
            byte ^= difference(nk, word + i * nk, row, np.int64(parents[node, i - 1 + skip]))
            # The parent is spent, and its room takes the line for the guess 0.
            parents[node, i - 1] = byte
            observed = np.int64(load8(seen, first + 4 * nk * i))
            agreeing += _SPREAD[np.uint8(byte & observed)]
            extra += _SPREAD[np.uint8(byte & ~observed)]
            astray += _SPREAD[np.uint8(byte ^ load8(guide.schedule, first + 4 * nk * i))]
        guess, best = _price_bits((ones, agreeing, extra, astray), length, channel, guide, work)
        best += scores[node] - 8 * UNIT
        if best < floor:
            continue
        floor = max(floor, best - guide.slack)
        children[0, born], children[1, born] = best, node << 8 | guess
        eldest, born = born, born + 1
        for bit in range(8):
            price = work[_PRICES + bit]
            if best - price >= floor:
                for sibling in range(eldest, born):
                    children[0, born] = children[0, sibling] - price
                    children[1, born] = children[1, sibling] ^ 1 << bit
                    born += children[0, born] >= floor
        if born > 2 * width:
            born, floor = _trim(children, born, width, floor, work)
    born, floor = _trim(children, born, width, floor - 1, work)
    successors = lines[~level & 1]
    for child in range(born):
        scores[child], links[level, child] = children[0, child], children[1, child]
        parent, guess = children[1, child] >> 8, children[1, child] & 0xFF
        successors[child, 0] = guess
        for i in range(1, length):
            successors[child, i] = parents[parent, i - 1] ^ guess
    return born


@compiled
def _finish(
    route: Array,
    nk: int,
    seen: Array,
    channel: Channel,
    count: int,
    links: Array,
    guesses: Array,
    schedules: Array,
) -> None:
    """Complete each node, and leave the best and the second best in the first two schedules."""
    best = second = LOWEST
    trial = schedules[2]
    for leaf in range(count):
        node = leaf
        for level in range(4 * nk - 1, -1, -1):
            node, guesses[level] = links[level, node] >> 8, links[level, node] & 0xFF
        follow(route, nk, guesses, trial)
        score = 0
        for position in range(0, len(trial), 8):
            true, observed = np.int64(load64(trial, position)), np.int64(load64(seen, position))
            score += bit_score(true, observed, channel)
        if score > second:
            copy(schedules[1], schedules[0] if score > best else trial)
        if score > best:
            copy(schedules[0], trial)
        best, second = max(best, score), max(second, min(best, score))
