# SPDX-License-Identifier: MIT
"""A few MiB of an image in memory, laid out for the compiled loops."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.engine.spans import Edge, Span
from keytrace.scanners.jit import compiled, load64

CAPACITY = 4 << 20
PAGE = 4096
_MIN_FOLDED = 2 << 20
_MAX_PERIOD = 2048

SEGMENT = np.dtype([(name, "i8") for name in ("start", "own_start", "own_end", "end", "copies")])
RANGE = np.dtype([("start", "i8"), ("end", "i8")])


class SpanBuffer:
    """Spans side by side in memory that is reused from load to load.

    A page of slack at both ends lets filters read a little past any position. Positions are
    offsets in `data`. `segments` gives those of each span, and `live` those of the pages that are
    not all zeros. What is found in a segment stands for so many `copies` in the image.
    """

    def __init__(self, margin: int) -> None:
        self._margin = margin
        self._origins: list[tuple[str, int]] = []
        self._scratch = np.empty(4 * (CAPACITY + 4 * PAGE), np.uint8)
        self._memory = bytearray(CAPACITY + 4 * PAGE)
        whole = np.frombuffer(self._memory, np.uint8)
        # Zen 3 reads a file at a quarter of the speed into malloc's usual 16 bytes past a page.
        self._lead = -whole.ctypes.data % PAGE
        self._aligned = whole[self._lead :]
        self.data = self._aligned
        self.segments = np.zeros(0, SEGMENT)
        self.live = np.zeros(0, RANGE)
        self.image_size: int | None = None
        self.bytes_read = 0
        """Of the image, up to and with these spans."""

    def load(self, spans: list[Span]) -> list[Span]:
        """Read the spans, and return the scraps at their open edges."""
        view, position = self._aligned.data, PAGE
        self._origins, segments = [], []
        scraps: list[Span] = []
        for span in spans:
            content = view[position : position + span.size]
            span.read_into(content)
            if Edge.OPEN in (span.before, span.after):
                scraps += span.scraps(content, self._margin)
            if not (own := span.own_range(self._margin)):
                continue
            after = span.size - own.stop
            for shift, offset, owned, copies in _fold(own, self._period(position, span.size)):
                start = position + shift
                end = start + own.start + owned + after
                self._origins.append((span.layer, span.address + offset))
                segments.append((start, start + own.start, end - after, end, copies))
            position = end
        self.segments = np.array(segments, SEGMENT)
        self.data = self._aligned[: position + -position % PAGE + PAGE]
        live = np.empty(len(self.data) // PAGE, RANGE)
        self.live = live[: _find_live(self.data, position, live)]
        return scraps

    def _period(self, position: int, size: int) -> int:
        """After how many bytes a large span repeats itself throughout, or 0."""
        if size < _MIN_FOLDED:
            return 0
        content = self._aligned.data[position : position + size]
        start = self._lead + position
        repeat = self._memory.find(content[:_MAX_PERIOD], start + 1, start + 2 * _MAX_PERIOD)
        if repeat < 0 or not self._memory.startswith(content[repeat - start :], start):
            return 0
        return repeat - start

    def scratch(self, dtype: np.dtype[Any], count: int) -> Array:
        """Uninitialised room, up to four times the data's size, valid until the next call."""
        return self._scratch[: count * dtype.itemsize].view(dtype)

    def locate(self, segment: int, position: int) -> tuple[str, int]:
        """The layer and address of a position."""
        layer, address = self._origins[segment]
        return layer, address + max(0, position - int(self.segments[segment]["start"]))

    def count(self, rows: Array) -> int:
        """How many findings in the image these rows, each with a `segment`, stand for."""
        return int(self.segments["copies"][rows["segment"]].sum())

    def read(self, segment: int, position: int, size: int) -> bytes:
        """Bytes that lie outside the segment read as zeros."""
        start, _, _, end, _ = self.segments[segment].item()
        inside = self.data[max(position, start) : min(position + size, end)].tobytes()
        return (bytes(max(0, start - position)) + inside).ljust(size, b"\0")

    def layers(self) -> Iterator[str]:
        """The layer of each segment."""
        return (layer for layer, _ in self._origins)


def _fold(own: range, period: int) -> list[tuple[int, int, int, int]]:
    """A span's segments: offset in the buffer and in the span, bytes owned, and copies.

    A span that only repeats itself is cut down to one stretch and the remainder, so that a
    pattern which keeps a matcher busy at every byte cannot slow the scan. Only spans that come
    straight from extents are that large, and they have a margin on both sides.
    """
    stretch = period * -(-2 * own.start // period) if period else 0
    if not 0 < 4 * stretch < len(own):
        return [(0, 0, len(own), 1)]
    copies, remainder = divmod(len(own), stretch)
    return [(0, 0, stretch, copies), (2 * stretch, copies * stretch, remainder, 1)]


@compiled
def _find_live(data: Array, end: int, live: Array) -> int:
    count = 0
    for page in range(PAGE, end, PAGE):
        content = load64(data, page)
        if not content:
            for word in range(PAGE // 8):
                content |= load64(data, page + 8 * word)
        # The first page counts even if empty, so that searches see what a skipped page holds.
        if content or page == PAGE:
            if not count or live[count - 1].end != page:
                live[count].start = page
                count += 1
            live[count - 1].end = page + PAGE
    return count
