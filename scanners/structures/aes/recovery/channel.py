# SPDX-License-Identifier: MIT
"""Decay as a noisy channel: charged bits fall to the ground state, and a few flip the other way.

Half of a schedule's bits start out charged. So the value that is now the more common is the ground
state, and the excess gives the rate away.
"""

from math import log2
from typing import NamedTuple

from keytrace.scanners.structures.aes.fitting import Channel

UNIT = 32
"""Scores are integers, with so many to a bit of evidence."""

REVERSE = 0.001
"""The least rate of flips away from the ground state that is allowed for."""

_MIN_RATE, _MAX_RATE = 0.04, 0.98
_DIRECTION_SHOWS = 0.1


class Decay(NamedTuple):
    ground: int
    rate: float
    """The share of the charged bits that is lost."""

    @classmethod
    def estimate(cls, stored: bytes) -> "Decay":
        excess = 2 * int.from_bytes(stored).bit_count() / (8 * len(stored)) - 1
        return cls(int(excess > 0), abs(excess))

    def channel(self, reverse: float = REVERSE) -> Channel:
        rate = min(max(self.rate, _MIN_RATE), _MAX_RATE)
        if self.rate < _DIRECTION_SHOWS:
            reverse = max(reverse, _MIN_RATE)
        rise, fall = (rate, reverse) if self.ground else (reverse, rate)
        one = (1 - fall + rise) / 2
        ratios = ((1 - fall) / one, fall / (1 - one), (1 - rise) / (1 - one), rise / one)
        return Channel(*(round(UNIT * log2(ratio)) for ratio in ratios))
