# SPDX-License-Identifier: MIT
"""The chance model: a match counts only if it holds more bits than it takes to point at it.

Pointing means naming the place in the image, the secret, the sort of match and the fragment. A
choice that is given the share p costs -log2(p) bits. The shares of each choice sum to at most 1,
so for a random secret the chance that any match beats its cost by MARGIN bits is under
2**-MARGIN, whatever the image holds. The shares only decide where the scan is most sensitive.
"""

from math import log2

import numpy as np

from keytrace.scanners.engine.arrays import Array

MARGIN = 20
"""Under one false leak in a million scans."""

LONE_COST = -log2(0.55)
JOINT_COST = -log2(0.44)
FLIPPED_COST = -log2(0.01)

MIN_FRAGMENT_BITS = 40
MIN_PASSPHRASE_FRAGMENT_BITS = 64
"""Text is not independent of an image: even a small one holds common phrases."""
MIN_PART_BITS = 16
LARGE_PART = 0.6
"""A part of a passphrase with that many bits and this share of it is a finding wherever it lies."""
MIN_WORD_BITS = 24
MAX_GAP = 512
"""The most bytes between two words that count jointly."""
MAX_FLIPPED_SHARE = 0.1

# A further word is, with equal shares, the other half of the last one in either byte order,
# or any word. One more bit pays for the length of the chain.
OTHER_HALF_COST = 2.0
NEXT_WORD_COST = 1.0
LONGER_CHAIN_COST = 1.0

# By derived, text, and whether the fragment starts a 64-bit word.
_FRAGMENT_SHARES = np.einsum("i,j,k->ijk", [0.4, 0.6], [0.8, 0.2], [0.25, 0.75]).ravel()
# By derived and text.
_WORD_SHARES = np.array([0.45, 0.1, 0.4, 0.05])

_FIRST_STRETCH = 256 << 20
_DOUBLINGS = 32


def searched_bytes(declared: int | None, read: int) -> int:
    """The number of places that a match must be singled out from, after `read` bytes.

    In an image of unknown size, half the share goes to the first 256 MiB and the rest is split
    among the doublings after it.
    """
    if declared is not None and read <= declared:
        return max(declared, 1)
    if read <= _FIRST_STRETCH:
        return 2 * _FIRST_STRETCH
    return _DOUBLINGS << (read - 1).bit_length()


def bits_needed(places: int) -> float:
    return log2(places) + MARGIN


def secret_costs(pattern_bytes: list[int]) -> Array:
    """Half the share is split evenly, and half goes to the secrets that have the most patterns."""
    sizes = np.array(pattern_bytes)
    return np.asarray(-np.log2((1 / len(sizes) + sizes / sizes.sum()) / 2))


def fragment_costs(derived: Array, text: Array, aligned: Array) -> Array:
    """The cost of each of one secret's starting points."""
    classes = 4 * derived + 2 * text + aligned
    counts = np.bincount(classes, minlength=len(_FRAGMENT_SHARES))
    return np.asarray(np.log2(np.maximum(counts, 1) / _FRAGMENT_SHARES)[classes])


def word_costs(derived: Array, text: Array, identities: Array) -> Array:
    """The cost of each of one secret's words. Each has two byte orders, and as text two cases."""
    classes = 2 * derived + text
    distinct = np.array([len(np.unique(identities[classes == each])) for each in range(4)])
    return np.asarray(np.log2(np.maximum(distinct, 1) * [2, 4, 2, 4] / _WORD_SHARES)[classes])


def _gap_costs() -> Array:
    """Near gaps get larger shares than far ones, and whole words larger than odd sizes."""
    gaps = np.arange(MAX_GAP + 1)
    any_size = 1 / (gaps + 1)
    whole_words = np.where(gaps % 4, 0, 1 / (gaps // 4 + 1))
    shares = 0.2 * any_size / any_size.sum() + 0.6 * whole_words / whole_words.sum()
    # Words in neighbouring 64-bit registers.
    shares[4] += 0.2
    return np.asarray(-np.log2(shares))


GAP_COSTS = _gap_costs()
