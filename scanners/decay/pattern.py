# SPDX-License-Identifier: MIT
"""The pattern that RAM is filled with. targets/support/guest/decay-fill.c defines the same one.

User space does not choose physical addresses, so a page must be known by its content, even when
little of that is left. There are therefore only a few different pages, which the fill repeats.
Their words are the output of SplitMix64 from the seed, little-endian.
"""

from typing import Any

import numpy as np

from keytrace.errors import KeytraceError
from keytrace.scanners.engine.arrays import Array

PAGE = 4096
PAGE_WORDS = PAGE // 8
VARIANTS = 17
"""A prime, so that neighbouring DRAM rows, a power of two apart, hold different pages."""

GAMMA = np.uint64(0x9E3779B97F4A7C15)


def mix(state: Any) -> Any:
    """SplitMix64's output function, for unsigned arrays and for compiled code."""
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)


def checked_seed(seed: int) -> np.uint64:
    if not 0 <= seed < 1 << 64:
        raise KeytraceError(f"the seed must be from 0 to 2^64 - 1, not {seed}.")
    return np.uint64(seed)


def pattern_pages(seed: int) -> Array:
    """The words of each different page."""
    steps = np.arange(1, VARIANTS * PAGE_WORDS + 1, dtype=np.uint64)
    return np.asarray(mix(checked_seed(seed) + steps * GAMMA), "<u8").reshape(VARIANTS, -1)
