# SPDX-License-Identifier: MIT
"""The search for known secrets: from buffers to findings and longest matches."""

from collections.abc import Sequence

import numpy as np

from keytrace.model.finding import KeyMatch
from keytrace.model.scan_result import SecretReport
from keytrace.model.secret import Secret
from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.engine.buffer import SpanBuffer
from keytrace.scanners.engine.listing import Listing
from keytrace.scanners.known import chance
from keytrace.scanners.known.catalog import DECOY, OWN, Catalog
from keytrace.scanners.known.matcher import match
from keytrace.scanners.known.short import ShortMatches
from keytrace.scanners.known.sieve import sift
from keytrace.scanners.known.tally import (
    FOUND,
    LISTED,
    ORDINARY_WORDS,
    SCATTERED,
    SORTS,
    Tally,
    new_tally,
)


class SecretSearch:
    """All of the secrets must be distinctive."""

    def __init__(self, secrets: Sequence[Secret], listing: Listing) -> None:
        self._names = [secret.name for secret in secrets]
        self._sizes = [len(secret.value) for secret in secrets]
        self._listing = listing
        self._catalog = Catalog(secrets)
        self._short = ShortMatches(self._catalog, len(secrets))
        self._longest = np.zeros((len(secrets), 3), np.int64)
        self._searched_bytes = 1
        self.longest_pattern = self._catalog.longest_pattern

    def examine(self, buffer: SpanBuffer) -> list[Tally]:
        needed = chance.bits_needed(chance.searched_bytes(buffer.image_size, buffer.bytes_read))
        patterns, tallies = self._catalog.patterns, []
        for index in self._catalog.indexes:
            tally = new_tally(len(self._names), len(patterns.forms), needed, self._room())
            match(buffer.data, sift(index.sieve, buffer), buffer.segments, index, patterns, tally)
            tallies.append(tally)
        self._short.examine(buffer, self._longest, tallies[0].longest)
        return tallies

    def collect(self, buffer: SpanBuffer, tallies: list[Tally]) -> None:
        searched = chance.searched_bytes(buffer.image_size, buffer.bytes_read)
        self._searched_bytes = max(self._searched_bytes, searched)
        for tally in tallies:
            self._longest = np.maximum(self._longest, tally.longest)
            self._listing.omitted += int(tally.totals[FOUND] - tally.totals[LISTED])
            for row in tally.matches[: tally.totals[LISTED]].tolist():
                self._list(buffer, row)

    def reports(self) -> dict[str, SecretReport]:
        needed = chance.bits_needed(self._searched_bytes)
        return {
            name: SecretReport(
                name=name,
                size=self._sizes[number],
                longest_match=int(self._longest[number, OWN]),
                chance_match=int(self._longest[number, DECOY]),
                shortest_detectable=self._catalog.shortest_detectable(number, needed),
            )
            for number, name in enumerate(self._names)
        }

    def _room(self) -> Array:
        return np.array([[self._listing.room((name, s)) for s in SORTS] for name in self._names])

    def _list(self, buffer: SpanBuffer, row: tuple[int, ...]) -> None:
        start, end, form, sort, bit_errors, pieces, segment = row
        described = self._catalog.patterns.forms[form]
        secret = self._names[described["secret"]]
        if not self._listing.room((secret, sort)):
            self._listing.omitted += 1
            return
        scattered = "scattered words, hex" if described["text"] else "scattered words"
        layer, address = buffer.locate(segment, start)
        finding = KeyMatch(
            layer=layer,
            address=address,
            length=end - start,
            secret=secret,
            form=scattered if sort == SCATTERED else self._catalog.form_name(form),
            bit_errors=bit_errors or None,
            pieces=pieces if pieces > 1 else None,
            ordinary=sort == ORDINARY_WORDS or None,
        )
        self._listing.add(finding, (secret, sort))
