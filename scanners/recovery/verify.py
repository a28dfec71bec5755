# SPDX-License-Identifier: MIT
"""Whether the observed bits vouch for a key.

Three things must hold. The key explains more than any key could by chance. Nearly every charged bit
that was seen is in its schedule. And no similar key explains the bits nearly as well: the schedule
diffuses slowly, so a wrong key can share most of it with the right one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log2
from typing import Any

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.engine.compiled import kernel, subroutine
from keytrace.scanners.recovery.channel import LOWEST, UNIT, Channel, Decay, bit_score
from keytrace.scanners.structures.aes.layouts import Layout, is_mixed, to_stored
from keytrace.scanners.structures.aes.schedule import (
    expand,
    mix_column,
    to_bytes,
    unmix_column,
    word_count,
)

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
    bits = 32 * word_count(layout.nk)
    left = round(bits * (1 - decay.rate) / 2)
    most = _entropy(left, bits) - _entropy(left, max(left, int(bits * _FEWEST_CHARGED)))
    return most >= 32 * layout.nk + _SPARE_BITS


def judge(found: Sequence[Array], seen: Array, layout: Layout, channel: Channel) -> Fit:
    """Improve the best of these schedules as far as it goes, and measure it against the rest.

    `seen` holds the stored words in the schedule's order, with any InvMixColumns left on.
    """
    scores = score_windows(np.array(found), 0, seen, layout, channel)
    words = found[int(scores.argmax())].copy()
    best, second = _climb(words, seen, layout, channel, np.empty((2, len(words)), np.int64))
    rivals = scores[(np.array(found) != words).any(axis=1)]
    return measure(words, seen, layout, (best - rivals.max(initial=second)) / UNIT)


def score_windows(
    windows: Array, first: int, seen: Array, layout: Layout, channel: Channel
) -> Array:
    """The score of the schedule that has each row's first nk words from word `first` on."""
    scores, words = np.empty(len(windows), np.int64), np.empty(len(seen), np.int64)
    _score_windows(windows, first, seen, layout, channel, words, scores)
    return scores


def _entropy(ones: int, bits: int) -> float:
    return -sum(count * log2(count / bits) for count in (ones, bits - ones) if count)


def measure(words: Array, seen: Array, layout: Layout, lead: float = 0) -> Fit:
    stored = words.copy()
    if layout.decrypt:
        stored[4:-4] = unmix_column(words[4:-4])
    counted = np.bitwise_count([stored, stored & ~seen, seen & ~stored]).sum(axis=1)
    (ones, fallen, risen), bits = counted.tolist(), 32 * len(words)
    evidence = _entropy(ones - fallen + risen, bits)
    evidence -= _entropy(fallen, ones) + _entropy(risen, bits - ones)
    flips = (1, bits - ones, risen, fallen) if risen > fallen else (0, ones, fallen, risen)
    return Fit(to_bytes(words[: layout.nk]), bits, *flips, evidence, lead)


@subroutine
def _score(words: Array, first: Any, seen: Array, layout: Layout, channel: Channel) -> int:
    expand(words, layout.nk, first)
    score = 0
    for index in range(len(words)):
        score += bit_score(to_stored(layout, index, words[index]), seen[index], channel)
    return score


@kernel
def _score_windows(
    windows: Array,
    first: int,
    seen: Array,
    layout: Layout,
    channel: Channel,
    words: Array,
    scores: Array,
) -> None:
    for row in range(len(windows)):
        for index in range(layout.nk):
            words[first + index] = windows[row, index]
        scores[row] = _score(words, first, seen, layout, channel)


@kernel
def _climb(
    words: Array, seen: Array, layout: Layout, channel: Channel, work: Array
) -> tuple[int, int]:
    """Move to the best schedule one bit away in any nk consecutive words, until none is better.

    Returns its score and that of its best neighbour.
    """
    trial, rival, nk = work[0], work[1], layout.nk
    best = _score(words, np.int64(0), seen, layout, channel)
    while True:
        second = LOWEST
        for first in range(len(words) - nk + 1):
            for bit in range(32 * nk):
                for index in range(first, first + nk):
                    trial[index] = words[index]
                changed, flip = first + bit // 32, 1 << bit % 32
                trial[changed] ^= mix_column(flip) if is_mixed(layout, changed) else flip
                score = _score(trial, first, seen, layout, channel)
                if score > second:
                    second = score
                    for index in range(len(words)):
                        rival[index] = trial[index]
        if second <= best:
            return best, second
        best = second
        for index in range(len(words)):
            words[index] = rival[index]
