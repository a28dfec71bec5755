# SPDX-License-Identifier: MIT
"""Finding where any of many short byte strings (grams) may occur, in about a cycle a probe.

A sieve that probes every `stride` bytes for grams of `gram` bytes sees each match of at least
`gram + stride - 1` bytes. It is two hash tables, one after the other. At a stride of 1 the first is
probed only at every second byte, for the bytes that two neighbouring grams have in common.
"""

from typing import Any, NamedTuple

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.engine.buffer import SpanBuffer
from keytrace.scanners.jit import compiled, inline, load8, load64

_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F)
_BLOCK = 4096
_SAMPLES = 16
_SPARSENESS = 5
"""Tables have at least 2**this slots for each gram."""


class Sieve(NamedTuple):
    gram: int
    stride: int
    mask: np.uint64
    multipliers: tuple[np.uint64, np.uint64]
    shift: np.uint64
    tables: tuple[Array, Array]
    bucket_shift: np.uint64
    buckets: Array
    """Where each bucket's grams begin in `grams`."""
    grams: Array


def grams_at(patterns: Array, positions: Array, gram: int) -> Array:
    """The grams at these positions, as numbers. The array needs 7 bytes of slack."""
    windows = np.ndarray(len(patterns) - 7, "<u8", patterns, strides=(1,))
    return np.asarray(windows[positions] & _mask(gram))


def build(grams: Array, gram: int, stride: int) -> tuple[Sieve, Array]:
    """Returns the sieve and the order in which it holds the grams, with equal ones adjacent."""
    paired = stride == 1
    # Shifting a multiplier up drops the bytes beyond the gram from the product.
    first = np.uint64((_MULTIPLIERS[0] << 64 - 8 * (gram - paired)) % 2**64)
    second = np.uint64((_MULTIPLIERS[1] << 64 - 8 * gram) % 2**64)
    bucket_bits = max(len(grams).bit_length(), 1)
    table_bits = min(max(bucket_bits + _SPARSENESS, 13), 19)
    shift, bucket_shift = np.uint64(64 - table_bits), np.uint64(64 - bucket_bits)
    tables = np.zeros((2, 1 << table_bits), np.uint8)
    hashes = grams * second
    tables[0, grams * first >> shift] = tables[1, hashes >> shift] = 1
    if paired:
        tables[0, (grams >> np.uint64(8)) * first >> shift] = 1
    order = np.argsort(hashes)
    sizes = np.bincount((hashes >> bucket_shift).astype(np.intp), minlength=1 << bucket_bits)
    sieve = Sieve(
        gram,
        stride,
        _mask(gram),
        (first, second),
        shift,
        (tables[0], tables[1]),
        bucket_shift,
        np.concatenate([[0], np.cumsum(sizes)]),
        grams[order],
    )
    return sieve, order


def sift(sieve: Sieve, buffer: SpanBuffer) -> Array:
    """The positions at which a gram may begin, in the buffer's scratch space. No gram is zero.

    At a stride of 1, a hit may stand for a whole block. See `positions_of`.
    """
    hits = buffer.scratch(np.dtype(np.int32), len(buffer.data))
    return hits[: _sift(sieve, buffer.data, buffer.live, hits)]


def _mask(gram: int) -> np.uint64:
    return np.uint64(2 ** (8 * gram) - 1)


@inline
def entries_at(sieve: Sieve, data: Array, position: int) -> tuple[int, int]:
    """The range of the sieve's grams that equal the one at this position."""
    gram = load64(data, position) & sieve.mask
    bucket = np.int64(gram * sieve.multipliers[1] >> sieve.bucket_shift)
    first, end = sieve.buckets[bucket], sieve.buckets[bucket + 1]
    while first < end and sieve.grams[first] != gram:
        first += 1
    last = first
    while last < end and sieve.grams[last] == gram:
        last += 1
    return first, last


@inline
def _passes(sieve: Sieve, level: int, data: Array, position: int) -> Any:
    slot = load64(data, position) * sieve.multipliers[level] >> sieve.shift
    return load8(sieve.tables[level], np.int64(slot))


@inline
def may_begin(sieve: Sieve, data: Array, position: int) -> Any:
    """1 wherever a gram begins, and mostly 0 elsewhere."""
    return _passes(sieve, 1, data, position)


@inline
def positions_of(hit: int) -> tuple[Any, Any]:
    """The start and end of the positions that a hit stands for."""
    start = abs(np.int64(hit))
    return start, start + (_BLOCK if hit < 0 else 1)


@inline
def _keep(sieve: Sieve, data: Array, position: int, hits: Array, count: int) -> Any:
    """Every position is written and only those that pass are counted, which needs no branch."""
    hits[np.uint64(count)] = position
    return count + may_begin(sieve, data, position)


@inline
def _is_dense(sieve: Sieve, data: Array, block: int) -> bool:
    """Whether most positions would pass, so that sifting the block is wasted work."""
    misses = 0
    for sample in range(_SAMPLES):
        misses += 1 - may_begin(sieve, data, block + sample * (_BLOCK // _SAMPLES - 1))
        if misses > _SAMPLES // 2:
            return False
    return True


@compiled
def _sift(sieve: Sieve, data: Array, live: Array, hits: Array) -> int:
    paired = sieve.stride == 1
    step = sieve.stride + paired
    count = 0
    for span in live:
        # A gram may begin in the zero page before.
        for block in range(span.start - 8, span.end, _BLOCK):
            if paired and block + _BLOCK <= span.end and _is_dense(sieve, data, block):
                hits[np.uint64(count)] = -block
                count += 1
                continue
            # The first table's survivors wait beyond where this block's hits can reach.
            waiting = passed = count + _BLOCK
            for probe in range((min(block + _BLOCK, span.end) - block) // step):
                position = block + probe * step + paired
                hits[np.uint64(passed)] = position
                passed += _passes(sieve, 0, data, position)
            for index in range(waiting, passed):
                position = hits[np.uint64(index)]
                if paired:
                    count = _keep(sieve, data, position - 1, hits, count)
                count = _keep(sieve, data, position, hits, count)
    return count
