# SPDX-License-Identifier: MIT
"""Growing the sieve's hits into matches, and judging each against chance."""

from math import log2
from typing import Any

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.jit import (
    compiled,
    inline,
    load8,
    load64,
    popcount,
    subroutine,
    trailing_zeros,
)
from keytrace.scanners.known.catalog import DECOY, DERIVED, OWN, Index, Patterns, bits_in
from keytrace.scanners.known.chance import MAX_FLIPPED_SHARE
from keytrace.scanners.known.pieces import note_word
from keytrace.scanners.known.prose import NOTHING, TELLING, judge_part
from keytrace.scanners.known.sieve import entries_at, may_begin, positions_of
from keytrace.scanners.known.tally import (
    DERIVED_VALUE,
    FRAGMENT,
    ORDINARY_WORDS,
    WHOLE,
    Tally,
    begin_segment,
    commit,
    offer,
)


@compiled
def match(
    data: Array, hits: Array, segments: Array, index: Index, patterns: Patterns, tally: Tally
) -> None:
    next_hit = 0
    for number, segment in enumerate(segments):
        begin_segment(tally, segment, number)
        position, limit = segment.start, segment.end - index.sieve.gram + 1
        while next_hit < len(hits):
            start, end = positions_of(hits[np.uint64(next_hit)])
            position = max(position, start)
            while position < min(end, limit):
                if may_begin(index.sieve, data, position):
                    position = _probe(data, segment, index, patterns, tally, position)
                else:
                    position += 1
            if end > segment.end:
                break
            next_hit += 1
        for secret in range(len(tally.held)):
            commit(tally, segment, secret)


@inline
def _probe(
    data: Array, segment: Any, index: Index, patterns: Patterns, tally: Tally, position: int
) -> Any:
    """Try every form that has the gram at this position. Returns where to go on."""
    gram = index.sieve.gram
    first, last = entries_at(index.sieve, data, position)
    # Skipping a whole match keeps an image that is full of the key fast.
    for number in range(first, last):
        entry = index.entries[number]
        origin = position - entry.offset
        end = _take_whole(data, segment, patterns, tally, entry.form, origin)
        if end > position:
            return end
    for number in range(first, last):
        _compare(data, segment, patterns, tally, index.entries[number], position)
    for number in range(first, last):
        note_word(data, segment, patterns, tally, index.entries[number], position, gram)
    return position + 1


@inline
def _take_whole(
    data: Array, segment: Any, patterns: Patterns, tally: Tally, first: int, origin: int
) -> Any:
    """Record a form that lies here whole, and the derived values that follow it in their order.

    Round keys do, and so need no lookup each. Returns the end of what was recorded.
    """
    for number in range(first, len(patterns.forms)):
        form = patterns.forms[number]
        end = origin + form.length
        if not (
            form.exclusive
            and (number == first or form.follows)
            and segment.start <= origin
            and end <= segment.end
            and _run_end(data, patterns.content, form.start - origin, origin, end) == end
            and _judge_whole(segment, patterns, tally, number, origin)
        ):
            break
        origin = end
    return origin


@inline
def _run_end(data: Array, content: Array, shift: int, position: int, limit: int) -> Any:
    """Where the data first differs from the pattern, which lies `shift` further on."""
    while position < limit:
        difference = load64(data, position) ^ load64(content, position + shift)
        if difference:
            return min(position + np.int64(trailing_zeros(difference)) // 8, limit)
        position += 8
    return limit


@inline
def _judge_whole(segment: Any, patterns: Patterns, tally: Tally, number: int, origin: int) -> bool:
    """Record a whole match, and return whether it is a finding."""
    form = patterns.forms[number]
    bits = bits_in(patterns, form.start, form.start + form.length)
    if bits < min(form.whole_bits, tally.needed + patterns.fragment_cost[form.start]):
        return False
    if form.role != DERIVED:
        longest = tally.longest[form.secret, form.role]
        tally.longest[form.secret, form.role] = max(longest, form.value_size)
    if form.role != DECOY:
        sort = WHOLE if form.role == OWN else DERIVED_VALUE
        offer(tally, segment, form.secret, number, sort, (origin, origin + form.length), 0, 1)
    return True


@subroutine
def _compare(
    data: Array, segment: Any, patterns: Patterns, tally: Tally, entry: Any, position: int
) -> None:
    """Judge the run of equal bytes around a hit, and the whole form if only a few bits differ."""
    number = entry.form
    form, origin = patterns.forms[number], position - entry.offset
    if tally.compared[number, 0] == origin and position < tally.compared[number, 1]:
        return
    shift, limit = form.start - origin, origin + form.length
    start, end = (
        position,
        _run_end(data, patterns.content, shift, position, min(limit, segment.end)),
    )
    while start > max(origin, segment.start) and (
        load8(data, start - 1) == load8(patterns.content, start - 1 + shift)
    ):
        start -= 1
    tally.compared[number, 0], tally.compared[number, 1] = origin, end
    if end - start == form.length and _judge_whole(segment, patterns, tally, number, origin):
        return

    while not bits_in(patterns, start + shift, start + shift + 1):
        start += 1
    while not bits_in(patterns, end + shift - 1, end + shift):
        end -= 1
    score = -np.inf
    if bits_in(patterns, start + shift, end + shift) >= form.min_fragment_bits:
        for first in range(start + shift, end + shift):
            score = max(
                score, bits_in(patterns, first, end + shift) - patterns.fragment_cost[first]
            )
    run, sort, is_finding = end - start, FRAGMENT, score >= tally.needed
    if form.prose:
        grade, start, end = judge_part(
            data, segment, patterns, form, origin, start, end, is_finding
        )
        sort, is_finding = FRAGMENT if grade == TELLING else ORDINARY_WORDS, grade != NOTHING
    if form.role != DERIVED and (is_finding or not form.text):
        shown = run * form.value_size // form.length if form.text else run
        longest = tally.longest[form.secret, form.role]
        tally.longest[form.secret, form.role] = max(longest, min(shown, form.value_size))
    if form.role == DECOY:
        return

    bit_errors = 0
    if not form.text and segment.start <= origin and limit <= segment.end:
        flipped_score, flipped = _flipped(data, patterns, form, origin)
        if flipped_score > score and flipped_score >= tally.needed:
            is_finding, bit_errors, sort, start, end = True, flipped, WHOLE, origin, limit
    if is_finding:
        sort = DERIVED_VALUE if form.role == DERIVED else sort
        offer(tally, segment, form.secret, number, sort, (start, end), bit_errors, 1)


@subroutine
def _flipped(data: Array, patterns: Patterns, form: Any, origin: int) -> tuple[float, int]:
    """The score of the whole form with its wrong bits paid for, and their number."""
    bits = bits_in(patterns, form.start, form.start + form.length)
    errors = 0
    for offset in range(form.length):
        position = form.start + offset
        if bits_in(patterns, position, position + 1):
            errors += popcount(load8(data, origin + offset) ^ load8(patterns.content, position))
        if errors > MAX_FLIPPED_SHARE * bits:
            return -np.inf, 0
    # The cost names how many bits are wrong, and then which.
    cost = form.flipped_cost + log2(MAX_FLIPPED_SHARE * bits + 1)
    for error in range(errors):
        cost += log2((8 * form.length - error) / (error + 1))
    return bits - cost, errors
