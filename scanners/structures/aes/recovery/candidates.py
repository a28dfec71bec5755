# SPDX-License-Identifier: MIT
"""The places in an image that are most like a decayed schedule."""

from dataclasses import dataclass
from math import inf, log

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.engine.buffer import SpanBuffer
from keytrace.scanners.structures.aes.layouts import Layout
from keytrace.scanners.structures.aes.recovery.channel import Decay
from keytrace.scanners.structures.aes.recovery.fading import Fading
from keytrace.scanners.structures.aes.recovery.locate import locate, relation_evidence
from keytrace.scanners.structures.aes.recovery.texture import STRIDE, WINDOW, survey

SHAPES = tuple(
    Layout(nk, decrypt, backward, False)
    for decrypt, backward in ((False, False), (True, True), (True, False))
    for nk in (4, 6, 8)
)
"""The layouts that are searched for. A backward encryption schedule has all the relations of a
backward decryption schedule, and is found as one."""

_MOST = 50_000
# In nats, beyond what the best of so many random places scores.
_CREDIBLE_MARGIN, _KEPT_MARGIN = 6.0, -11.0
_REFUTED = -20.0


@dataclass(frozen=True, slots=True)
class Candidate:
    layer: str
    address: int
    shape: Layout
    stored: bytes
    score: float

    @property
    def decay(self) -> Decay:
        return Decay.estimate(self.stored)


class CandidateSearch:
    def __init__(self) -> None:
        self._found: list[Candidate] = []
        self._bytes = 0
        self.fading = Fading()
        self.best_dropped = 0.0
        """The highest score that there was no room for."""

    @property
    def credible_score(self) -> float:
        """Chance does not explain a score this high, in an image of this size."""
        return _chance_score(self._bytes) + _CREDIBLE_MARGIN

    def examine(self, buffer: SpanBuffer) -> tuple[Fading, list[Candidate]]:
        densities = np.empty((len(buffer.data) - WINDOW) // STRIDE, np.float32)
        survey(buffer.data, densities)
        size = max(buffer.image_size or 0, self._bytes, len(buffer.data))
        threshold = max(self.best_dropped, _chance_score(size) + _KEPT_MARGIN)
        found = []
        for index in range(len(buffer.segments)):
            for shape in SHAPES:
                for start, score in _hits(buffer, index, shape, densities, threshold):
                    stored = buffer.read(index, start, shape.size)
                    found.append(Candidate(*buffer.locate(index, start), shape, stored, score))
        return Fading.of(buffer, densities), found

    def collect(self, buffer: SpanBuffer, examined: tuple[Fading, list[Candidate]], /) -> None:
        fading, found = examined
        self.fading |= fading
        self._bytes += int((buffer.segments["own_end"] - buffer.segments["own_start"]).sum())
        self._found += found
        if len(self._found) > 2 * _MOST:
            self.best()

    def best(self) -> list[Candidate]:
        """Drop those that there is no room for, and give the rest, the best first."""
        self._found.sort(key=lambda candidate: -candidate.score)
        if len(self._found) > _MOST:
            self.best_dropped = max(self.best_dropped, self._found[_MOST].score)
            del self._found[_MOST:]
        return self._found


def _hits(
    buffer: SpanBuffer, index: int, shape: Layout, densities: Array, threshold: float
) -> list[tuple[int, float]]:
    segment, size = buffer.segments[index], shape.size
    start, own_start, own_end, end = segment[["start", "own_start", "own_end", "end"]].item()
    if end - start == size == own_end - own_start and buffer.locate(index, start) == ("", 0):
        # Whoever cut a file to this size has located the schedule already.
        return [(start, inf)] if relation_evidence(buffer.data, start, shape) > _REFUTED else []
    starts = range(own_start, min(own_end, end - size + 1))
    located = locate(buffer.data, starts, shape, densities, threshold)
    return list(located[np.argsort(-located["score"])[: _MOST + 1]].tolist())


def _chance_score(size: int) -> float:
    return log(len(SHAPES) * max(size, 1))
