# SPDX-License-Identifier: MIT
"""What each page of a capture holds, and for a page of the pattern, how many bits flipped."""

from enum import IntEnum
from typing import Any

import numpy as np

from keytrace.scanners.decay.blocks import ram_blocks
from keytrace.scanners.decay.pattern import PAGE, PAGE_WORDS, pattern_pages
from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.engine.pipeline import Progress
from keytrace.scanners.images import Image
from keytrace.scanners.jit import compiled, inline, popcount

PAGE_BITS = 8 * PAGE
PAGE_RECORD = np.dtype(
    [("frame", "i8"), ("ones", "u2"), ("fallen", "u2"), ("risen", "u2"), ("content", "u1")]
)
"""`ones` are those of the pattern. Of them `fallen` are now 0, and of its zeros `risen` are 1."""

_SECTOR_WORDS = 64
# Correlations with the pattern, in standard deviations of chance.
_RECOGNISED, _SECTOR_PLAIN, _SECTOR_GONE = 8.0, 14.0, 4.0
_BLANK_BITS = PAGE_BITS // 100
_NOISE_BITS = 5 * PAGE_BITS**0.5 / 2


class Content(IntEnum):
    PATTERN = 0
    BLANK = 1
    """Nearly all zeros or all ones."""
    NOISE = 2
    """As many ones as zeros, but not the pattern's."""
    DATA = 3


def read_pages(image: Image, seed: int, progress: Progress | None = None) -> Array:
    """A record for each whole page of RAM, by address."""
    pattern, found = pattern_pages(seed), [np.empty(0, PAGE_RECORD)]
    for _, frame, data, read in ram_blocks(image, progress):
        first, end = -(-read.start // PAGE), read.stop // PAGE
        words = data.view("<u8").reshape(-1, PAGE_WORDS)[first:end]
        records = np.zeros(len(words), PAGE_RECORD)
        records["frame"] = np.arange(frame + first, frame + end)
        _classify(words, pattern, records)
        found.append(records)
    pages = np.concatenate(found)
    return np.asarray(pages[np.argsort(pages["frame"], kind="stable")])


@inline
def _count(seen: Array, true: Array) -> tuple[Any, Any, Any]:
    """The ones in each, and in both."""
    in_seen = in_true = in_both = np.int64(0)
    for word in range(len(seen)):
        in_seen += np.int64(popcount(seen[word]))
        in_true += np.int64(popcount(true[word]))
        in_both += np.int64(popcount(seen[word] & true[word]))
    return in_seen, in_true, in_both


@inline
def _correlation(seen: Array, true: Array) -> float:
    bits = 64 * len(seen)
    in_seen, in_true, in_both = _count(seen, true)
    spread = in_seen * (bits - in_seen) * in_true * (bits - in_true) / bits
    return float((in_both * bits - in_seen * in_true) / np.sqrt(max(spread, 1.0)))


@inline
def _is_partly_overwritten(seen: Array, true: Array) -> bool:
    weakest, strongest = np.inf, -np.inf
    for first in range(0, PAGE_WORDS, _SECTOR_WORDS):
        end = first + _SECTOR_WORDS
        sector = _correlation(seen[first:end], true[first:end])
        weakest, strongest = min(weakest, sector), max(strongest, sector)
    return weakest < _SECTOR_GONE and strongest > _SECTOR_PLAIN


@compiled
def _classify(words: Array, pattern: Array, records: Array) -> None:
    for page in range(len(words)):
        seen, record = words[page], records[page]
        best, variant = -np.inf, 0
        for other in range(len(pattern)):
            correlation = _correlation(seen, pattern[other])
            if correlation > best:
                best, variant = correlation, other
        in_seen, in_true, in_both = _count(seen, pattern[variant])
        if best >= _RECOGNISED:
            if _is_partly_overwritten(seen, pattern[variant]):
                record.content = Content.DATA.value
            else:
                record.content, record.ones = Content.PATTERN.value, in_true
                record.fallen, record.risen = in_true - in_both, in_seen - in_both
        elif min(in_seen, PAGE_BITS - in_seen) <= _BLANK_BITS:
            record.content = Content.BLANK.value
        elif abs(in_seen - PAGE_BITS / 2) <= _NOISE_BITS:
            record.content = Content.NOISE.value
        else:
            record.content = Content.DATA.value
