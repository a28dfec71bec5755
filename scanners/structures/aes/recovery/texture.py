# SPDX-License-Identifier: MIT
"""How far some bytes are from independent bits of one density.

Any two words of a schedule are independent, before decay and after. Code, text and tables are
not, and it is their regularity that would pass for a schedule's XOR relations.
"""

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.jit import compiled, inline, load8, load64, popcount, subroutine

UNLIKE_NOISE = 12.0
"""Bytes with a misfit this large are not taken for random ones."""

STRIDE, WINDOW = 32, 144
"""Every schedule covers the whole of one such window."""
MIN_DENSITY = 0.02

_LAGS = np.array([4, 8, 16, 1, 2, 3, 12, 24, 32, 20, 28, 5, 6, 7, 10, 40, 48])
_LOW_BITS = 0x0101010101010101
_FREE_SIGMAS = 2.5


@inline
def count_ones(data: Array, start: int, size: int) -> int:
    ones = 0
    for position in range(start, start + size, 8):
        ones += popcount(np.int64(load64(data, position)))
    return ones


@inline
def _excess(sigmas: float) -> float:
    return max(abs(sigmas) - _FREE_SIGMAS, 0.0) ** 2


@inline
def _spread_excess(chi_squared: float, freedom: int) -> float:
    return _excess(max(np.sqrt(2 * chi_squared) - np.sqrt(2 * freedom - 1), 0.0))


@subroutine
def misfit(data: Array, start: int, size: int, ones: int) -> float:
    """About 0 for random bytes, and roughly in nats. It stops counting at UNLIKE_NOISE."""
    density = ones / (8 * size)
    variance = density * (1 - density)
    planes = rows = weights = 0.0
    for bit in range(8):
        count = 0
        for position in range(start, start + size, 8):
            count += popcount(np.int64(load64(data, position)) >> bit & _LOW_BITS)
        planes += (count - density * size) ** 2
    total = _spread_excess(planes / (variance * size), 7)
    for position in range(start, start + size, 16):
        rows += (count_ones(data, position, 16) - density * 128) ** 2
    total += _spread_excess(rows / (variance * 128), size // 16 - 1)
    for lag in _LAGS:
        if total >= UNLIKE_NOISE:
            return total
        span = size - lag & ~7
        differing = 0
        for position in range(start, start + span, 8):
            differing += popcount(np.int64(load64(data, position) ^ load64(data, position + lag)))
        total += _excess((differing - 16 * span * variance) / (2 * variance * np.sqrt(8 * span)))
    for position in range(start, start + size):
        weights += (popcount(load8(data, position)) - 8 * density) ** 2
    return total + _spread_excess(weights / (8 * variance), size - 1)


@compiled
def survey(data: Array, densities: Array) -> None:
    """For the window at each stride, the share of the rarer bit value, or 0 if it is no noise."""
    for index in range(len(densities)):
        ones = count_ones(data, index * STRIDE, WINDOW)
        rarer = min(ones, 8 * WINDOW - ones) / (8 * WINDOW)
        is_noise = (
            rarer >= MIN_DENSITY and misfit(data, index * STRIDE, WINDOW, ones) < UNLIKE_NOISE
        )
        densities[index] = rarer if is_noise else 0
