# SPDX-License-Identifier: MIT
"""Matches of one to three bytes, which are below the sieve's notice but can be the longest.

The scan notes every short gram that the image holds, and stops doing so once each secret and its
decoys have a match of three bytes. On a real image that takes a few MiB.
"""

import threading

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.engine.buffer import SpanBuffer
from keytrace.scanners.jit import compiled, inline, load8, load32
from keytrace.scanners.known.catalog import DECOY, OWN, Catalog

LONGEST = 3
# One bitmap holds all three sizes, each gram with a 1 bit above its last byte.
_BITMAP_BYTES = 2 << 8 * LONGEST - 3


class ShortMatches:
    def __init__(self, catalog: Catalog, secrets: int) -> None:
        self._grams = {
            (secret, role, size): catalog.short_grams(secret, role, size).astype(np.int64)
            | 1 << 8 * size
            for secret in range(secrets)
            for role in (OWN, DECOY)
            for size in range(1, LONGEST + 1)
        }
        self._local = threading.local()

    def examine(self, buffer: SpanBuffer, known: Array, longest: Array) -> None:
        """Raise `longest`, by secret and role, where it may beat what is `known` already."""
        wanted = [key for key in self._grams if max(known[key[:2]], longest[key[:2]]) < key[2]]
        if not wanted:
            return
        if not hasattr(self._local, "seen"):
            self._local.seen = np.zeros(_BITMAP_BYTES, np.uint8)
        seen = self._local.seen
        _note_grams(buffer.data, buffer.live, buffer.segments, seen)
        for secret, role, size in wanted:
            grams = self._grams[secret, role, size]
            if np.any(seen[grams >> 3] >> (grams & 7) & 1):
                longest[secret, role] = size


@inline
def _note(seen: Array, word: int, size: int) -> None:
    for shorter in range(1, size + 1):
        gram = word & (1 << 8 * shorter) - 1 | 1 << 8 * shorter
        seen[gram >> 3] |= 1 << (gram & 7)


@compiled
def _note_grams(data: Array, live: Array, segments: Array, seen: Array) -> None:
    next_span = 0
    for segment in segments:
        while next_span < len(live) and live[next_span].end + LONGEST <= segment.start:
            next_span += 1
        for span in live[next_span:]:
            start = max(span.start - LONGEST, segment.start)
            if start >= segment.end:
                break
            for position in range(start, min(span.end + 1, segment.end - LONGEST + 1)):
                gram = load32(data, position) & 0xFFFFFF | 1 << 24
                if not load8(seen, gram >> 3) >> (gram & 7) & 1:
                    _note(seen, gram, LONGEST)
        for position in range(max(segment.start, segment.end - LONGEST + 1), segment.end):
            _note(seen, load32(data, position), segment.end - position)
