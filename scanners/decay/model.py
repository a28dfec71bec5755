# SPDX-License-Identifier: MIT
"""Decay in simulation: each bit flips on its own, at a rate set by its value and its page.

A bit's fate depends only on the seed and its address. So a result is the same whatever container
the dump came in, and a higher rate loses the same bits and more.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from keytrace.errors import KeytraceError
from keytrace.scanners.decay.pattern import GAMMA, PAGE, PAGE_WORDS, checked_seed, mix
from keytrace.scanners.decay.regions import Region
from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.jit import compiled, inline

inline(mix)

_PRECISION = 32


class DecayModel(Protocol):
    def parameters(self, frames: Array) -> tuple[Array, Array, Array]:
        """For each page frame: its ground state, its decay rate and its reverse rate."""


@dataclass(frozen=True)
class UniformDecay:
    rate: float
    """The share of the charged bits that falls to the ground state."""
    reverse: float = 0.0
    ground_state: int = 0
    stripe_kib: int | None = None
    """The ground state is the other one in every second stripe of this size."""

    def __post_init__(self) -> None:
        for name, rate in (("decay", self.rate), ("reverse", self.reverse)):
            if not 0 <= rate <= 1:
                raise KeytraceError(f"the {name} rate is a share from 0 to 1, not {rate:g}.")
        if self.ground_state not in (0, 1):
            raise KeytraceError(f"the ground state is 0 or 1, not {self.ground_state}.")
        if self.stripe_kib is not None and (self.stripe_kib <= 0 or self.stripe_kib * 1024 % PAGE):
            raise KeytraceError(f"a stripe is a multiple of 4 KiB, not {self.stripe_kib} KiB.")

    def parameters(self, frames: Array) -> tuple[Array, Array, Array]:
        stripes = frames // (self.stripe_kib * 1024 // PAGE) if self.stripe_kib else 0 * frames
        everywhere = np.ones(len(frames))
        return (stripes + self.ground_state) % 2, self.rate * everywhere, self.reverse * everywhere


class MeasuredDecay:
    """The regions of a measurement. Each reaches to the next, and the first back to address 0."""

    def __init__(self, regions: Sequence[Region]) -> None:
        if not regions:
            raise KeytraceError("the measurement found no ground state, so it gives no model.")
        regions = sorted(regions, key=lambda region: region.address)
        self._starts = np.array([region.address // PAGE for region in regions[1:]])
        self._table = np.array([(r.ground_state, r.decay, r.reverse) for r in regions])

    def parameters(self, frames: Array) -> tuple[Array, Array, Array]:
        ground, rate, reverse = self._table[np.searchsorted(self._starts, frames, "right")].T
        return ground, rate, reverse


def decay_pages(data: Array, frame: int, model: DecayModel, seed: int) -> None:
    """Decay, in place, the bytes of whole pages that start at this page frame."""
    words = data.view("<u8").reshape(-1, PAGE_WORDS)
    ground, rate, reverse = model.parameters(np.arange(frame, frame + len(words)))
    fall_and_rise = np.where(ground, [reverse, rate], [rate, reverse])
    limits = np.round(fall_and_rise * 2.0**_PRECISION).astype(np.uint64)
    _flip(words, np.uint64(frame * PAGE_WORDS), checked_seed(seed), limits[0], limits[1])


@inline
def _spread(limit: np.uint64, digit: int) -> np.uint64:
    return np.uint64(0) - (limit >> np.uint64(digit) & np.uint64(1))


@compiled
def _flip(words: Array, first: np.uint64, seed: np.uint64, fall: Array, rise: Array) -> None:
    """A bit flips if a random number of its own is below its limit.

    The 64 numbers of a word are drawn together, a binary digit at a time, until all are decided.
    """
    # Mixed twice, so that the draws owe nothing to a pattern from the same seed.
    key = mix(mix(seed + GAMMA))
    for page in range(len(words)):
        for index in range(PAGE_WORDS):
            word = words[page, index]
            state = mix(key + (first + np.uint64(page * PAGE_WORDS + index)) * GAMMA)
            flips = word & _spread(fall[page], _PRECISION) | ~word & _spread(rise[page], _PRECISION)
            undecided, digit = ~flips, _PRECISION - 1
            while undecided and digit >= 0:
                state += GAMMA
                drawn = mix(state)
                limit = word & _spread(fall[page], digit) | ~word & _spread(rise[page], digit)
                flips |= undecided & limit & ~drawn
                undecided &= ~(limit ^ drawn)
                digit -= 1
            words[page, index] = word ^ flips
