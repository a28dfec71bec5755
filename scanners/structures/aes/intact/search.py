# SPDX-License-Identifier: MIT
"""From located schedules to findings: which are listed, what their keys are, and whose."""

import numpy as np

from keytrace.model.finding import AesSchedule
from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.engine.buffer import SpanBuffer
from keytrace.scanners.engine.listing import Listing
from keytrace.scanners.structures.aes.intact import candidates, locate, repair
from keytrace.scanners.structures.aes.layouts import Layout

KIND = "aes-schedule"


class ScheduleSearch:
    def __init__(self, known: list[tuple[bytes, str]], listing: Listing, show_keys: bool) -> None:
        """`known` are the AES keys in the known secrets, each with its secret's name."""
        self._known = known
        self._listing = listing
        self._show_keys = show_keys
        self._fingerprints: set[int] = set()

    def examine(self, buffer: SpanBuffer) -> Array:
        blocks = buffer.scratch(np.dtype(np.int32), len(buffer.data) // 64)
        blocks = blocks[: candidates.filter_blocks(buffer.data, buffer.live, blocks)].copy()
        room = len(buffer.data) // locate.MIN_BYTES + len(buffer.segments) + 1
        locations = buffer.scratch(locate.LOCATION, room)
        return locations[: locate.locate(buffer.data, blocks, buffer.segments, locations)].copy()

    def collect(self, buffer: SpanBuffer, locations: Array) -> None:
        chosen = self._choose(locations)
        self._listing.omitted += buffer.count(locations) - len(chosen)
        for location in chosen:
            self._listing.add(self._describe(buffer, location))

    def _choose(self, locations: Array) -> Array:
        """Take what there is room for, and then new keys, so that one key cannot hide another."""
        room = self._listing.room(KIND)
        taken, rest = locations[:room], locations[room:]
        self._fingerprints.update(taken["fingerprint"].tolist())
        reserve = self._listing.room(KIND, reserve=True) - len(taken)
        if not len(rest) or reserve <= 0:
            return taken
        rest = rest[~np.isin(rest["fingerprint"], list(self._fingerprints))]
        _, firsts = np.unique(rest["fingerprint"], return_index=True)
        new = rest[np.sort(firsts)[:reserve]]
        self._fingerprints.update(new["fingerprint"].tolist())
        return np.concatenate([taken, new])

    def _describe(self, buffer: SpanBuffer, location: np.void) -> AesSchedule:
        segment, start, first, last, *shape, _ = location.item()
        layout = Layout(*shape)
        stored = layout.read(buffer.read(segment, start, layout.size))
        key = repair.repair(stored, layout, first, last)
        fit, secret = repair.fit(key, stored, layout), None
        for known, name in self._known:
            known_fit = repair.fit(known, stored, layout) if len(known) == len(key) else None
            if known_fit and known_fit.length >= repair.MIN_LENGTH:
                key, fit, secret = known, known_fit, name
                break
        layer, address = buffer.locate(segment, start + (fit.offset if fit else 0))
        return AesSchedule(
            layer=layer,
            address=address,
            length=fit.length if fit else layout.size,
            secret=secret,
            bits=8 * len(key),
            layout=layout.name,
            bit_errors=fit.bit_errors if fit else None,
            partial=fit is None or fit.partial,
            uncertain=secret is None and not (fit and fit.is_certain),
            key=key.hex() if self._show_keys else None,
        )
