# SPDX-License-Identifier: MIT
"""Whether a search that found nothing could have missed a schedule.

A schedule that lost too many bits to be located still shows as noise in which one bit value is
rare. Nothing tells that from other faded data, or from zeros that rose a little towards a ground
state of 1. So any such noise is a doubt, unless the rate of decay is known to be low. Machine code
has few ones too, but it repeats its bytes far more often than noise does.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.engine.buffer import PAGE, SpanBuffer
from keytrace.scanners.jit import compiled, load8, load32, popcount, subroutine
from keytrace.scanners.structures.aes.recovery.texture import STRIDE, WINDOW, count_ones

LOCATABLE = 1 / 3
"""Past this decay, a schedule may not stand out from a large image."""

# The share of the rarer bit value, which decay takes from 1/2 to (1 - rate) / 2.
_FADED = 0.34
_SUSPECT = 0.37
"""A schedule that lost a third can show this much by chance."""
# In nats. Of 12,000 decayed schedules none came near it, and of machine code little stays below.
_TOO_REPETITIVE = 5.0
# How many bytes' weight the expectation has against what was seen: of any byte, and of a successor.
_BYTE_PRIOR, _PAIR_PRIOR = 150, 12
_ALTERNATIONS = 3
_CUT_IT_OUT = "If you know where one lies, cut it out and recover from that."


@dataclass(frozen=True)
class Fading:
    faded_at: tuple[str, int] | None = None
    """The layer and address of the first such noise."""
    densest: float = 0.0
    has_intact_page: bool = False

    @classmethod
    def of(cls, buffer: SpanBuffer, densities: Array) -> Self:
        """`densities` are those of the buffer's windows, with 0 for what is not noise."""
        fading = cls()
        seen = np.zeros((257, 256), np.uint8)
        for index, (start, end) in enumerate(buffer.segments[["start", "end"]].tolist()):
            first = -(-start // STRIDE)
            inside = densities[first : (end - WINDOW) // STRIDE + 1]
            faded = (first + np.flatnonzero((inside > 0) & (inside < _SUSPECT))) * STRIDE
            position = -1 if fading.faded_at else _first_noise(buffer.data, faded, seen)
            fading |= cls(
                buffer.locate(index, position) if position >= 0 else None,
                float(inside.max(initial=0)),
                fading.has_intact_page or _has_intact_page(buffer.data[start:end]),
            )
        return fading

    def __or__(self, other: Self) -> Self:
        return type(self)(
            self.faded_at or other.faded_at,
            max(self.densest, other.densest),
            self.has_intact_page or other.has_intact_page,
        )

    def doubt(self, measured: float | None) -> str | None:
        """`measured` is the image's decay, if the user knows it."""
        if measured is not None and measured > LOCATABLE:
            return f"{measured:.0%} decay can hide a schedule. {_CUT_IT_OUT}"
        if not self.has_intact_page and self.densest < _FADED:
            return f"nothing in the image shows that a key would have survived in it. {_CUT_IT_OUT}"
        if measured is None and self.faded_at:
            layer, address = self.faded_at
            return (
                f"the bytes at {f'{layer} {address:#x}'.strip()} look like random ones with a "
                "quarter or more of their charged bits lost, which can hide a schedule. If "
                "`keytrace decay measure` shows under a third, give its highest rate as --decay."
            )
        return None


@subroutine
def _repetition(data: Array, start: int, seen: Array) -> float:
    """How much better than their density the bytes so far predict each next one, in nats.

    `seen` counts bytes by the byte before, and in its last row regardless. It is left zeroed.
    """
    density = count_ones(data, start, WINDOW) / (8 * WINDOW)
    ratio, previous = 0.0, np.int64(0)
    for count in range(WINDOW):
        byte = np.int64(load8(data, start + count))
        chance = (1 - density) ** 8 * (density / (1 - density)) ** np.int64(popcount(byte))
        if count:
            alone = (seen[256, byte] + _BYTE_PRIOR * chance) / (count + _BYTE_PRIOR)
            after = (seen[previous, byte] + _PAIR_PRIOR * alone) / (
                seen[256, previous] - 1.0 + _PAIR_PRIOR
            )
            ratio += np.log(after / chance)
            seen[previous, byte] += 1
        seen[256, byte] += 1
        previous = byte
    for position in range(start, start + WINDOW):
        seen[256, load8(data, position)] = 0
        seen[load8(data, position), load8(data, position + 1)] = 0
    return ratio


@compiled
def _first_noise(data: Array, windows: Array, seen: Array) -> int:
    for start in windows:
        if _repetition(data, start, seen) < _TOO_REPETITIVE:
            return int(start)
    return -1


@compiled
def _has_intact_page(data: Array) -> bool:
    """Whole words of ones and of zeros, in turn: with either ground state, one kind would be gone.

    They must alternate more than once, since the ground state can change inside a page.
    """
    for page in range(0, len(data) - PAGE + 1, PAGE):
        alternations, last = -1, np.int64(1)
        for position in range(page, page + PAGE, 4):
            word = np.int64(load32(data, position))
            if word != last and (word == 0 or word == 0xFFFFFFFF):
                alternations, last = alternations + 1, word
        if alternations >= _ALTERNATIONS:
            return True
    return False
