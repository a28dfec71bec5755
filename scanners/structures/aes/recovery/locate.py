# SPDX-License-Identifier: MIT
"""Scoring every byte offset as the start of a decayed schedule.

Each XOR relation of a schedule gives 32 triples of bits with even parity, and decay leaves more of
them even than chance would. A vectorised filter counts the odd ones. Where it finds few enough, and
the bytes look like noise, the offset gets a score: the log of the likelihood ratio of schedule to
noise, in nats, less what the bytes' texture speaks against both.
"""

from functools import cache

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.jit import compiled, inline, load8, load32, load64, popcount, subroutine
from keytrace.scanners.structures.aes.layouts import Layout, slot_of
from keytrace.scanners.structures.aes.recovery.channel import REVERSE
from keytrace.scanners.structures.aes.recovery.texture import (
    STRIDE,
    UNLIKE_NOISE,
    count_ones,
    misfit,
)
from keytrace.scanners.structures.aes.relations import relations

HIT = np.dtype([("start", "i8"), ("score", "f8")])

_TILE = 1024
_ROW = _TILE + 256
# The rows of the workspace. Each pattern of distances in a relation has a row from _ODD on.
_WEIGHTS, _SIXTEENS, _PASSED, _ODD = (row * _ROW for row in range(4))
_WORKSPACE = _ODD + 4 * _ROW
_MIN_DENSITY, _BALANCED = 0.09, 0.45
_EITHER_WAY_COST = 10.0
# Parity holds only part of the evidence, so the filter asks for less than the threshold.
_FILTER_SHARE, _FILTER_SLACK = 0.5, 2.0
_MOST_STARTS = 1 << 18


def locate(data: Array, starts: range, layout: Layout, densities: Array, threshold: float) -> Array:
    """The starts that score at least `threshold`. `densities` is the survey of the data."""
    patterns, rows = _geometry(layout)
    work, sums = np.empty(_WORKSPACE, np.uint8), np.empty(_TILE, np.uint16)
    hits, found = np.empty(min(len(starts), _MOST_STARTS), HIT), [np.empty(0, HIT)]
    for first in starts[::_MOST_STARTS]:
        end = min(first + _MOST_STARTS, starts.stop)
        count = _locate(
            data, first, end, layout.size, patterns, rows, densities, threshold, work, sums, hits
        )
        found.append(hits[:count].copy())
    return np.concatenate(found)


def relation_evidence(data: Array, start: int, layout: Layout) -> float:
    """The score of one start, whatever its texture."""
    return _evidence(data, start, *_geometry(layout))


@cache
def _geometry(layout: Layout) -> tuple[Array, Array]:
    """Each pattern of two distances, and for each relation its first byte and its pattern."""
    places = [sorted(4 * slot_of(layout, i) for i in triple) for triple in relations(layout)]
    distances = [(second - first, third - first) for first, second, third in places]
    patterns = sorted(set(distances))
    rows = [(place[0], patterns.index(d)) for place, d in zip(places, distances, strict=True)]
    return np.array(patterns), np.array(rows)


@inline
def _log_ratio(density: float, ground: int, counts: tuple[int, int, int, int]) -> float:
    """From how many triples have no charged bit, and one, two and three."""
    kept, clear = min(2 * density, 0.98), 1 - density
    lost = 1 - kept
    if ground:
        # One bit of the triple was charged, or all three.
        odds = (3 * lost + lost**3, 3 * kept * (1 + lost**2), 3 * kept**2 * lost, kept**3)
    else:
        # None was, or two.
        odds = (1 + 3 * lost**2, 6 * kept * lost, 3 * kept**2, 3 * kept**2 * REVERSE)
    chance = (clear**3, 3 * density * clear**2, 3 * density**2 * clear, density**3)
    total = 0.0
    for charged in range(4):
        total += counts[charged] * np.log(odds[charged] / (4 * chance[charged]))
    return total


@compiled
def _evidence(data: Array, start: int, patterns: Array, rows: Array) -> float:
    odd = several = three = 0
    for row in range(len(rows)):
        position, pattern = start + rows[row, 0], rows[row, 1]
        a = np.int64(load32(data, position))
        b = np.int64(load32(data, position + patterns[pattern, 0]))
        c = np.int64(load32(data, position + patterns[pattern, 1]))
        odd += popcount(a ^ b ^ c)
        several += popcount(a & b | c & (a | b))
        three += popcount(a & b & c)
    one, two, total = odd - three, several - three, 32 * len(rows)
    none, density = total - one - several, (one + 2 * two + 3 * three) / (3 * total)
    ground = int(density > 0.5)
    counts = (three, two, one, none) if ground else (none, one, two, three)
    rarer = max(min(density, 1 - density), _MIN_DENSITY / 2)
    evidence = _log_ratio(rarer, ground, counts)
    if rarer > _BALANCED and 2 * odd < total:
        # Flips in both directions leave the density as it was, and show only in the parity.
        share = (odd + 1) / (total + 2)
        either_way = odd * np.log(2 * share) + (total - odd) * np.log(2 - 2 * share)
        evidence = max(evidence, either_way - _EITHER_WAY_COST)
    return evidence


@inline
def _sum_of_four(work: Array, first: int, step: int) -> np.uint8:
    pair = load8(work, first) + load8(work, first + step)
    return np.uint8(pair + load8(work, first + 2 * step) + load8(work, first + 3 * step))


@subroutine
def _count_odd(
    data: Array, tile: int, patterns: Array, rows: Array, work: Array, sums: Array
) -> None:
    for pattern in range(len(patterns)):
        second, third = tile + patterns[pattern, 0], tile + patterns[pattern, 1]
        for i in range(_ROW):
            parity = load8(data, tile + i) ^ load8(data, second + i) ^ load8(data, third + i)
            work[_WEIGHTS + i] = popcount(np.uint8(parity))
        counts = work[_ODD + pattern * _ROW :]
        for i in range(_ROW - 4):
            counts[i] = _sum_of_four(work, _WEIGHTS + i, 1)
    for i in range(_TILE):
        sums[i] = 0
    for row in range(len(rows)):
        first = _ODD + rows[row, 1] * _ROW + rows[row, 0]
        for i in range(_TILE):
            sums[i] += load8(work, first + i)


@subroutine
def _filter(
    data: Array, tile: int, triples: int, threshold: float, work: Array, sums: Array
) -> None:
    """The density is taken over the shortest schedule's length, whatever the layout."""
    for i in range(_ROW):
        work[_WEIGHTS + i] = popcount(load8(data, tile + i))
    for i in range(_ROW - 4):
        work[_PASSED + i] = _sum_of_four(work, _WEIGHTS + i, 1)
    for i in range(_ROW - 16):
        work[_SIXTEENS + i] = _sum_of_four(work, _PASSED + i, 4)
    real = np.float32
    least = real(_FILTER_SHARE * threshold - _FILTER_SLACK)
    for i in range(_TILE):
        ones = np.uint16(0)
        for row in range(11):
            ones = np.uint16(ones + load8(work, _SIXTEENS + i + 16 * row))
        bias = real(1) - real(ones) * real(2 / 1408)
        kept = real(1) - abs(bias)
        # How far even triples outnumber odd ones beyond chance, and how far a schedule's would.
        excess = real(triples) * (real(1) - bias * bias * bias) - real(2) * real(sums[i])
        # At low decay the density cannot be told well enough to demand the whole signal.
        signal = min(kept * kept * kept, real(0.25))
        work[_PASSED + i] = (signal * (excess - real(triples / 2) * signal) >= least) & (
            kept >= real(2 * _MIN_DENSITY)
        )


@compiled
def _locate(
    data: Array,
    first: int,
    end: int,
    size: int,
    patterns: Array,
    rows: Array,
    densities: Array,
    threshold: float,
    work: Array,
    sums: Array,
    hits: Array,
) -> int:
    count = 0
    for tile in range(first, end, _TILE):
        last, densest = min(tile + _TILE, end), 0.0
        for window in range(-(-tile // STRIDE), -(-(last - 1) // STRIDE) + 1):
            densest = max(densest, densities[window])
        if densest < _MIN_DENSITY:
            continue
        _count_odd(data, tile, patterns, rows, work, sums)
        _filter(data, tile, 32 * len(rows), threshold, work, sums)
        for group in range(tile, last, 8):
            if not load64(work, _PASSED + group - tile):
                continue
            for start in range(group, min(group + 8, last)):
                if not (load8(work, _PASSED + start - tile) and densities[-(-start // STRIDE)]):
                    continue
                score = _evidence(data, start, patterns, rows)
                if score < threshold:
                    continue
                against = misfit(data, start, size, count_ones(data, start, size))
                if against < UNLIKE_NOISE and score - against >= threshold:
                    hits[count].start, hits[count].score = start, score - against
                    count += 1
    return count
