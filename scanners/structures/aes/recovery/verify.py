# SPDX-License-Identifier: MIT
"""Whether the observed bits vouch for a key.

Three things must hold. The key explains more than any key could by chance. Nearly every charged bit
that was seen is in its schedule. And no similar key explains the bits nearly as well: the schedule
diffuses slowly, so a wrong key can share most of it with the right one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log2

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.jit import compiled
from keytrace.scanners.structures.aes.fitting import Sighting, climb, copy, score
from keytrace.scanners.structures.aes.layouts import Layout
from keytrace.scanners.structures.aes.recovery.channel import UNIT, Decay
from keytrace.scanners.structures.aes.schedule import to_bytes

_SPARE_BITS = 32
"""Evidence beyond the key's length. Chance gives that much at one place in 2^32."""
_MIN_LEAD_BITS = 10
_FEWEST_CHARGED = 0.47
_MAX_REVERSE = 0.03
"""Reverse flips, as a share of the charged bits that survive."""


@dataclass(frozen=True)
class Fit:
    key: bytes
    bits: int
    ground: int
    charged: int
    lost: int
    reverse: int
    evidence: float
    """In bits, against the same bytes being noise."""
    lead: float
    """In bits, over the best other key that was tried."""

    @property
    def is_schedule(self) -> bool:
        return self.evidence >= 8 * len(self.key) + _SPARE_BITS

    @property
    def reverse_share(self) -> float:
        return self.reverse / max(self.charged - self.lost, 1)

    @property
    def is_explained(self) -> bool:
        """Decay alone accounts for the difference."""
        return self.reverse_share <= _MAX_REVERSE

    @property
    def is_verified(self) -> bool:
        return self.is_schedule and self.is_explained and self.lead >= _MIN_LEAD_BITS


def can_vouch(layout: Layout, decay: Decay) -> bool:
    """Whether enough charged bits are left for any key to be verified."""
    bits = 8 * layout.size
    left = round(bits * (1 - decay.rate) / 2)
    most = _entropy(left, bits) - _entropy(left, max(left, int(bits * _FEWEST_CHARGED)))
    return most >= 32 * layout.nk + _SPARE_BITS


def judge(found: Sequence[Array], seen: Sighting) -> Fit:
    """Improve the best of these schedules as far as it goes, and measure it against the rest."""
    scores = score_windows(np.array(found), 0, seen)
    words = found[int(scores.argmax())].copy()
    best, second = climb(words, scores.max(), seen, np.empty((3, len(words)), np.int64))
    rivals = scores[(np.array(found) != words).any(axis=1)]
    return measure(words, seen, (best - rivals.max(initial=second)) / UNIT)


def score_windows(windows: Array, first: int, seen: Sighting) -> Array:
    """The score of the schedule that has each row's first nk words from word `first` on."""
    scores, words = np.empty(len(windows), np.int64), np.empty(len(seen.words), np.int64)
    _score_windows(windows, first, seen, words, scores)
    return scores


def _entropy(ones: int, bits: int) -> float:
    return -sum(count * log2(count / bits) for count in (ones, bits - ones) if count)


def measure(words: Array, seen: Sighting, lead: float = 0) -> Fit:
    stored = seen.layout.stored(words)
    counted = np.bitwise_count([stored, stored & ~seen.words, seen.words & ~stored]).sum(axis=1)
    (ones, fallen, risen), bits = counted.tolist(), 32 * len(words)
    evidence = _entropy(ones - fallen + risen, bits)
    evidence -= _entropy(fallen, ones) + _entropy(risen, bits - ones)
    flips = (1, bits - ones, risen, fallen) if risen > fallen else (0, ones, fallen, risen)
    return Fit(to_bytes(words[: seen.layout.nk]), bits, *flips, evidence, lead)


@compiled
def _score_windows(windows: Array, first: int, seen: Sighting, words: Array, scores: Array) -> None:
    for row in range(len(windows)):
        copy(words[first : first + seen.layout.nk], windows[row])
        scores[row] = score(words, first, seen)
