# SPDX-License-Identifier: MIT
"""What the matcher records for one buffer. Matches that overlap become one finding."""

from typing import Any, NamedTuple

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.jit import inline, subroutine

# In rising order of how much a match says.
ORDINARY_WORDS, SCATTERED, DERIVED_VALUE, FRAGMENT, WHOLE = SORTS = range(5)

MATCH = np.dtype(
    [(name, "i8") for name in ("start", "end", "form", "sort", "bit_errors", "pieces", "segment")]
)
PIECE = np.dtype([("start", "i8"), ("end", "i8"), ("word", "i8")])
RECENT_PIECES = 32
FOUND, LISTED = range(2)


class Tally(NamedTuple):
    """The two-dimensional arrays go by secret first."""

    needed: float
    """The bits by which a match must beat its cost."""
    longest: Array
    """By role."""
    room: Array
    """By sort: how many more may be listed."""
    matches: Array
    totals: Array
    """How many matches were FOUND, and how many of them are LISTED in `matches`."""
    held: Array
    """Each secret's latest match, which a better one may yet replace."""
    explained: Array
    """Where each secret's latest match, other than scattered or ordinary words, ends."""
    pieces: Array
    """The latest words, newest first."""
    compared: Array
    """For each form, the start and end of the run that was last compared."""


def new_tally(secrets: int, forms: int, needed: float, room: Array) -> Tally:
    return Tally(
        needed,
        np.zeros((secrets, 3), np.int64),
        room,
        np.empty(room.sum(), MATCH),
        np.zeros(2, np.int64),
        np.zeros(secrets, MATCH),
        np.zeros(secrets, np.int64),
        np.zeros((secrets, RECENT_PIECES), PIECE),
        np.zeros((forms, 2), np.int64),
    )


@subroutine
def begin_segment(tally: Tally, segment: Any, number: int) -> None:
    for secret in range(len(tally.held)):
        tally.held[secret].end = 0
        tally.held[secret].segment = number
        tally.explained[secret] = segment.start
        tally.pieces[secret, 0].start = 0


@inline
def commit(tally: Tally, segment: Any, secret: int) -> None:
    held = tally.held[secret]
    if held.end and segment.own_start <= held.start < segment.own_end:
        tally.totals[FOUND] += segment.copies
        if tally.room[secret, held.sort]:
            tally.room[secret, held.sort] -= 1
            tally.matches[tally.totals[LISTED]] = held
            tally.totals[LISTED] += 1


@inline
def offer(
    tally: Tally,
    segment: Any,
    secret: int,
    form: int,
    sort: int,
    span: tuple[int, int],
    bit_errors: int,
    pieces: int,
) -> None:
    start, end = span
    held = tally.held[secret]
    if sort > SCATTERED:
        tally.explained[secret] = max(tally.explained[secret], end)
    if sort == held.sort == SCATTERED and start < held.end:
        held.end, held.pieces = end, max(held.pieces, pieces)
        return
    if sort == held.sort == DERIVED_VALUE and start == held.end:
        held.end, held.pieces = end, held.pieces + 1
        held.bit_errors += bit_errors
        return
    if start >= held.end or end <= held.start:
        commit(tally, segment, secret)
    elif sort == ORDINARY_WORDS != held.sort:
        return
    elif held.sort > SCATTERED or sort == ORDINARY_WORDS:
        rank = (end - start, -bit_errors, -form)
        if rank <= (held.end - held.start, -held.bit_errors, -held.form):
            return
    held.start, held.end, held.form, held.sort = start, end, form, sort
    held.bit_errors, held.pieces = bit_errors, pieces
