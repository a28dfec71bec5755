# SPDX-License-Identifier: MIT
"""Noticing an image that holds nothing, in which no key could have been found."""

from keytrace.scanners.engine.buffer import SpanBuffer
from keytrace.scanners.images.source import FILE_LAYER

_BLANK = {
    frozenset(): "no memory",
    frozenset({0}): "nothing but zeros",
    frozenset({0xFF}): "nothing but 0xff",
}


class Blankness:
    """Headers and notes do not count. It stops looking at the first buffer that holds data."""

    def __init__(self) -> None:
        self._extremes = frozenset[int]()

    @property
    def content(self) -> str | None:
        """What a blank image holds, or None for any other."""
        return _BLANK.get(self._extremes)

    def examine(self, buffer: SpanBuffer) -> set[int]:
        extremes: set[int] = set()
        if self.content:
            for layer, segment in zip(buffer.layers(), buffer.segments, strict=True):
                if layer != FILE_LAYER and len(extremes) < 2:
                    data = buffer.data[segment["start"] : segment["end"]]
                    extremes |= {int(data.min()), int(data.max())}
        return extremes

    def collect(self, buffer: SpanBuffer, extremes: set[int], /) -> None:
        self._extremes |= extremes
