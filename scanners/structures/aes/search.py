# SPDX-License-Identifier: MIT
"""From located schedules to findings: which are listed, what their keys are, and whose."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keytrace.model.finding import AesSchedule
from keytrace.model.secret import Secret
from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.engine.batch import Batch
from keytrace.scanners.engine.listing import Listing
from keytrace.scanners.known.readings import aes_keys
from keytrace.scanners.structures.aes import candidates, locate, repair
from keytrace.scanners.structures.aes.layouts import Layout
from keytrace.scanners.structures.aes.schedule import word_count

KIND = "aes-schedule"


class ScheduleSearch:
    def __init__(self, secrets: Sequence[Secret], listing: Listing, show_keys: bool) -> None:
        self._known = [
            (key, secret.name) for secret in secrets for key in aes_keys(secret).values()
        ]
        self._listing = listing
        self._show_keys = show_keys
        self._fingerprints: set[int] = set()

    def examine(self, batch: Batch) -> Array:
        blocks = batch.scratch(np.dtype(np.int32), len(batch.data) // 64)
        blocks = blocks[: candidates.filter_blocks(batch.data, batch.live, blocks)].copy()
        room = len(batch.data) // locate.MIN_BYTES + len(batch.segments) + 1
        locations = batch.scratch(locate.LOCATION, room)
        return locations[: locate.locate(batch.data, blocks, batch.segments, locations)].copy()

    def collect(self, batch: Batch, locations: Array) -> None:
        chosen = self._choose(locations)
        self._listing.omit(batch.count(locations) - len(chosen))
        for location in chosen:
            self._listing.add(self._describe(batch, _Location(*location.item())))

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

    def _describe(self, batch: Batch, location: "_Location") -> AesSchedule:
        layout = Layout(location.nk, location.decrypt, location.backward, location.swapped)
        size = 4 * word_count(layout.nk)
        stored = repair.read_stored(batch.read(location.segment, location.start, size), layout)
        key = repair.repair(stored, layout, location.first, location.last)
        fit, secret = repair.fit(key, stored, layout), None
        for known, name in self._known:
            known_fit = repair.fit(known, stored, layout) if len(known) == len(key) else None
            if known_fit and known_fit.length >= repair.MIN_LENGTH:
                key, fit, secret = known, known_fit, name
                break
        start = location.start + (fit.offset if fit else 0)
        layer, address = batch.locate(location.segment, start)
        return AesSchedule(
            layer=layer,
            address=address,
            length=fit.length if fit else size,
            secret=secret,
            bits=8 * len(key),
            layout=layout.name,
            bit_errors=fit.bit_errors if fit else None,
            partial=fit is None or fit.partial,
            uncertain=secret is None and not (fit and fit.is_certain),
            key=key.hex() if self._show_keys else None,
        )


@dataclass(frozen=True)
class _Location:
    segment: int
    start: int
    first: int
    last: int
    nk: int
    decrypt: bool
    backward: bool
    swapped: bool
    fingerprint: int
