# SPDX-License-Identifier: MIT
"""Judging 32-bit words jointly: each is chance alone, but not beside others of the same secret."""

from typing import Any

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.jit import load8, subroutine
from keytrace.scanners.known.catalog import Patterns
from keytrace.scanners.known.chance import (
    GAP_COSTS,
    JOINT_COST,
    LONGER_CHAIN_COST,
    MAX_GAP,
    NEXT_WORD_COST,
    OTHER_HALF_COST,
)
from keytrace.scanners.known.tally import RECENT_PIECES, SCATTERED, Tally, offer


@subroutine
def note_word(
    data: Array,
    segment: Any,
    patterns: Patterns,
    tally: Tally,
    entry: Any,
    position: int,
    gram: int,
) -> None:
    """If the gram at this position lies in a whole word of its form, judge that word."""
    form = patterns.forms[entry.form]
    index, within = divmod(entry.offset + form.lead, form.word_span)
    start, word = position - within, form.first_word + index
    end = start + form.word_span
    if (
        form.first_word < 0
        or within + gram > form.word_span
        or start < tally.explained[form.secret]
        or end > segment.end
        or patterns.words[word].gain <= 0
    ):
        return
    shift = form.start + entry.offset - position
    for each in range(start, end):
        if load8(data, each) != load8(patterns.content, each + shift):
            return
    recent = tally.pieces[form.secret]
    if recent[0].start >= tally.explained[form.secret] and start < recent[0].end:
        return
    _remember(recent, patterns.words, start, end, word)
    first, count = _chain(
        recent,
        patterns.words,
        tally.explained[form.secret],
        tally.needed + JOINT_COST + form.secret_cost,
    )
    if count:
        offer(tally, segment, form.secret, entry.form, SCATTERED, (first, end), 0, count)


@subroutine
def _remember(recent: Array, words: Array, start: int, end: int, word: int) -> None:
    """Put a word at the front, in place of its last copy, since a repeat is no new evidence."""
    last = 0
    while (
        last < RECENT_PIECES - 1
        and recent[last].start
        and words[recent[last].word].identity != words[word].identity
    ):
        last += 1
    if not recent[last].start and last < RECENT_PIECES - 1:
        recent[last + 1].start = 0
    for index in range(last, 0, -1):
        recent[index] = recent[index - 1]
    recent[0].start, recent[0].end, recent[0].word = start, end, word


@subroutine
def _chain(recent: Array, words: Array, floor: int, needed: float) -> tuple[int, int]:
    """The start and number of the words that end at the newest and beat chance; else zeros."""
    score = words[recent[0].word].gain
    found = (0, 0)
    for index in range(1, RECENT_PIECES):
        piece, later = recent[index], recent[index - 1]
        gap = later.start - piece.end
        if piece.start < floor or gap > MAX_GAP:
            break
        word = words[piece.word]
        gain = word.gain - NEXT_WORD_COST
        if word.identity == words[later.word].other_half:
            gain = max(gain, word.bits - OTHER_HALF_COST)
        score += gain - GAP_COSTS[gap] - (LONGER_CHAIN_COST if index > 1 else 0)
        if score >= needed:
            found = (piece.start, index + 1)
    return found
