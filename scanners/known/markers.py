# SPDX-License-Identifier: MIT
"""Counting public byte strings, such as a canary, in the same pass as the secrets."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from keytrace.errors import KeytraceError
from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.engine.buffer import SpanBuffer
from keytrace.scanners.jit import compiled, load8
from keytrace.scanners.known import sieve
from keytrace.scanners.known.sieve import Sieve, entries_at

MIN_SIZE = 16
_GRAM = _STRIDE = 8
_WINDOW = _GRAM + _STRIDE - 1
_ENTRY = np.dtype([("marker", "i8"), ("start", "i8"), ("length", "i8"), ("offset", "i8")])


class MarkerSearch:
    def __init__(self, markers: Mapping[str, bytes]) -> None:
        self._content = np.frombuffer(b"".join(markers.values()) + bytes(8), np.uint8)
        self.longest_pattern = max(map(len, markers.values()))
        self.counts = {name: Counter[str]() for name in markers}
        rows, start = [], 0
        for number, (name, value) in enumerate(markers.items()):
            # Of the grams in one window, exactly one lies where the sieve probes.
            window = _choose_window(name, value)
            rows += [(number, start, len(value), window + phase) for phase in range(_STRIDE)]
            start += len(value)
        entries = np.array(rows, _ENTRY)
        grams = sieve.grams_at(self._content, entries["start"] + entries["offset"], _GRAM)
        self._sieve, order = sieve.build(grams, _GRAM, _STRIDE)
        self._entries = entries[order]

    def examine(self, buffer: SpanBuffer) -> Array:
        counts = np.zeros((len(buffer.segments), len(self.counts)), np.int64)
        hits = sieve.sift(self._sieve, buffer)
        _count(
            buffer.data, hits, buffer.segments, self._sieve, self._entries, self._content, counts
        )
        return counts

    def collect(self, buffer: SpanBuffer, counts: Array) -> None:
        for layer, row in zip(buffer.layers(), counts.tolist(), strict=True):
            for by_layer, count in zip(self.counts.values(), row, strict=True):
                by_layer[layer] += count


def _choose_window(name: str, value: bytes) -> int:
    """The offset of the most varied window. Zero pages are skipped, so no gram may be zero."""
    windows = {
        offset: window
        for offset in range(len(value) - _WINDOW + 1)
        if bytes(_GRAM) not in (window := value[offset : offset + _WINDOW])
    }
    if len(value) < MIN_SIZE or not windows:
        raise KeytraceError(
            f"the marker {name!r} is too short or mostly zeros. "
            f"Use at least {MIN_SIZE} random bytes."
        )
    return max(windows, key=lambda offset: len(set(windows[offset])))


@compiled
def _count(
    data: Array,
    hits: Array,
    segments: Array,
    grams: Sieve,
    entries: Array,
    content: Array,
    counts: Array,
) -> None:
    number = 0
    for position in hits:
        while number < len(segments) and position >= segments[number].end:
            number += 1
        if number == len(segments):
            return
        segment = segments[number]
        first, last = entries_at(grams, data, position)
        for entry in entries[first:last]:
            origin = position - entry.offset
            if segment.own_start <= origin < min(segment.own_end, segment.end - entry.length + 1):
                for offset in range(entry.length):
                    if load8(data, origin + offset) != load8(content, entry.start + offset):
                        break
                else:
                    counts[number, entry.marker] += segment.copies
