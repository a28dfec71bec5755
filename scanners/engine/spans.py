# SPDX-License-Identifier: MIT
"""Cutting an image into spans that can be scanned alone, and joining them again at the seams.

The one rule for overlap: a finding belongs to the span that owns its first byte, and a span owns
only bytes that have `margin` bytes of context on both sides, or the true end of their range. What
a span cannot own waits as a scrap until its neighbour turns up, in whatever order extents come.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from keytrace.scanners.images import Extent

MAX_SPANS = 1024
"""In one buffer."""
MAX_WAITING_BYTES = 64 << 20
_SCRAP_OVERHEAD = 1024


class Edge(Enum):
    OPEN = auto()
    """A neighbour may still come."""
    CONTEXT = auto()
    """The margin on this side is owned by another span."""
    FINAL = auto()


@dataclass(slots=True, eq=False)
class Span:
    """Consecutive bytes: parts of extents (extent, offset, size), or else `data`."""

    layer: str
    address: int
    size: int
    parts: list[tuple[Extent, int, int]]
    data: bytes = b""
    before: Edge = Edge.OPEN
    after: Edge = Edge.OPEN

    def read_into(self, buffer: memoryview) -> None:
        buffer[: len(self.data)] = self.data
        position = 0
        for extent, offset, size in self.parts:
            extent.read_into(offset, buffer[position : position + size])
            position += size

    def own_range(self, margin: int) -> range:
        return range(
            0 if self.before is Edge.FINAL else margin,
            self.size - (0 if self.after is Edge.FINAL else margin),
        )

    def scraps(self, content: bytes | memoryview, margin: int) -> Iterator["Span"]:
        """What is left to scan at the open edges."""
        layer, address, size = self.layer, self.address, 2 * margin
        if self.size <= size:
            yield Span(layer, address, self.size, [], bytes(content), self.before, self.after)
            return
        if self.before is Edge.OPEN:
            yield Span(layer, address, size, [], bytes(content[:size]), after=Edge.CONTEXT)
        if self.after is Edge.OPEN:
            tail = bytes(content[-size:])
            yield Span(layer, address + self.size - size, size, [], tail, before=Edge.CONTEXT)


def cut(extents: Iterable[Extent], capacity: int) -> Iterator[list[Span]]:
    """Group extents into lists of spans that total at most `capacity` bytes."""
    spans: list[Span] = []
    room = capacity
    parts = 0
    for extent in extents:
        offset = 0
        while offset < extent.size:
            size, address = min(room, extent.size - offset), extent.address + offset
            last = spans[-1] if spans else None
            if last and (last.layer, last.address + last.size) == (extent.layer, address):
                last.parts.append((extent, offset, size))
                last.size += size
            else:
                spans.append(Span(extent.layer, address, size, [(extent, offset, size)]))
            offset, room, parts = offset + size, room - size, parts + 1
            if not room or parts == MAX_SPANS:
                yield spans
                spans, room, parts = [], capacity, 0
    if spans:
        yield spans


class Seams:
    """Holds scraps until they meet a neighbour, and hands back spans that are ready to scan."""

    def __init__(self, margin: int) -> None:
        self._margin = margin
        self._capacity = MAX_WAITING_BYTES // (2 * margin + _SCRAP_OVERHEAD)
        self._waiting: dict[Span, None] = {}
        self._starts: dict[tuple[str, int], Span] = {}
        self._ends: dict[tuple[str, int], Span] = {}
        self._closed: defaultdict[str, tuple[array[int], array[int]]] = defaultdict(
            lambda: (array("Q"), array("Q"))
        )
        self._ready: list[Span] = []
        self._ready_bytes = 0

    def add(self, scrap: Span) -> None:
        start, end = _keys(scrap)
        if scrap.before is Edge.OPEN and (left := self._ends.get(start)):
            scrap = _join(self._release(left), scrap)
        if scrap.after is Edge.OPEN and (right := self._starts.get(end)):
            scrap = _join(scrap, self._release(right))
        if scrap.own_range(self._margin):
            self._queue(replace(scrap, before=_covered(scrap.before), after=_covered(scrap.after)))
        for rest in scrap.scraps(scrap.data, self._margin):
            self._hold(rest)
        while len(self._waiting) > self._capacity:
            self._close(next(iter(self._waiting)))

    def close_all(self) -> None:
        """No more extents will come."""
        for scrap in list(self._waiting):
            self._close(scrap)

    def take(self, capacity: int, *, everything: bool = False) -> Iterator[list[Span]]:
        """The spans that are ready, in full buffers unless `everything` is wanted."""
        least = 1 if everything else MAX_SPANS
        while self._ready_bytes >= capacity or len(self._ready) >= least:
            spans: list[Span] = []
            room = capacity
            while self._ready and self._ready[-1].size <= room and len(spans) < MAX_SPANS:
                spans.append(self._ready.pop())
                room -= spans[-1].size
            self._ready_bytes -= capacity - room
            yield spans[::-1]

    def missed(self) -> int:
        """How many pairs of neighbours came too far apart to be joined."""
        return sum(len(np.intersect1d(starts, ends)) for starts, ends in self._closed.values())

    def _hold(self, scrap: Span) -> None:
        start, end = _keys(scrap)
        for edge, index, key in (scrap.before, self._starts, start), (scrap.after, self._ends, end):
            if edge is Edge.OPEN:
                # An image may hold one address twice.
                if twin := index.get(key):
                    self._close(twin)
                index[key] = scrap
        self._waiting[scrap] = None

    def _release(self, scrap: Span) -> Span:
        start, end = _keys(scrap)
        del self._waiting[scrap]
        if scrap.before is Edge.OPEN:
            del self._starts[start]
        if scrap.after is Edge.OPEN:
            del self._ends[end]
        return scrap

    def _close(self, scrap: Span) -> None:
        self._release(scrap)
        starts, ends = self._closed[scrap.layer]
        if scrap.before is Edge.OPEN:
            scrap.before = Edge.FINAL
            starts.append(scrap.address % 2**64)
        if scrap.after is Edge.OPEN:
            scrap.after = Edge.FINAL
            ends.append((scrap.address + scrap.size) % 2**64)
        self._queue(scrap)

    def _queue(self, span: Span) -> None:
        self._ready.append(span)
        self._ready_bytes += span.size


def _keys(span: Span) -> tuple[tuple[str, int], tuple[str, int]]:
    return (span.layer, span.address), (span.layer, span.address + span.size)


def _covered(edge: Edge) -> Edge:
    return Edge.CONTEXT if edge is Edge.OPEN else edge


def _join(left: Span, right: Span) -> Span:
    data = left.data + right.data
    return Span(left.layer, left.address, len(data), [], data, left.before, right.after)
