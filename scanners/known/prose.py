# SPDX-License-Identifier: MIT
"""Judging part of a passphrase. Unlike a random key, it shares words with any image that has text.

Two things tell a leak from ordinary text. One is how many words the part holds. The other is what
lies where it breaks off: ordinary text goes on with more text and ends with a whole word, whereas
an overwritten copy is torn at any letter by pointers or zeros.
"""

from typing import Any

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.jit import inline, load8, subroutine
from keytrace.scanners.known.catalog import Patterns, bits_in
from keytrace.scanners.known.chance import LARGE_PART, MIN_PART_BITS

NOTHING, ORDINARY, TELLING = range(3)

_NEARLY_ALL = 0.85
# Amounts of wording, in which a letter counts 2 bits and no word more than _ONE_WORD.
_ONE_WORD = 13
_TWO_WORDS = 21
_THREE_WORDS = 31
_SENTENCE = 56
_LONGEST_WORD = 26
"""In bits. Letters that run on beyond it are several words, or random."""
_LONG_WORD = 10
"""In letters."""
_CONTEXT = 12

_BINARY, _UNCLEAR, _TEXT = range(3)
_SEPARATOR, _LOWER, _UPPER, _DIGIT, _SIGN = range(5)


@subroutine
def judge_part(
    data: Array,
    segment: Any,
    patterns: Patterns,
    form: Any,
    origin: int,
    start: int,
    end: int,
    beats_chance: bool,
) -> tuple[int, int, int]:
    """The grade, start and end of a run that equals part of the form which lies at `origin`."""
    shift, unit = form.start - origin, form.character_size
    whole = bits_in(patterns, form.start, form.start + form.length)
    first, last = _nearly_whole(data, segment, patterns, form, origin, whole)
    has_holes = last - first > end - start
    if last:
        start, end = first, last
    bits = bits_in(patterns, start + shift, end + shift)
    if bits < MIN_PART_BITS:
        return NOTHING, start, end
    grade = ORDINARY if beats_chance or bits >= LARGE_PART * whole else NOTHING
    if not unit:
        return (TELLING if beats_chance or last else grade), start, end

    # From here on, in whole characters.
    left, right = start - (start - origin) % unit, end + (origin - end) % unit
    content, form_end = patterns.content, form.start + form.length
    cut_left = bits_in(patterns, form.start, left + shift) >= 1
    cut_right = bits_in(patterns, min(right + shift, form_end), form_end) >= 1
    torn = (cut_left and _is_inside_word(content, left + shift, unit)) or (
        cut_right and _is_inside_word(content, right + shift, unit)
    )
    before = _surroundings(data, segment, left, -unit)
    after = _surroundings(data, segment, right - unit, unit)
    # What lies beside an intact end does not explain a tear at the other one.
    beside = max(before, after)
    at_tear = max(before * cut_left, after * cut_right) if torn or last else beside
    in_text = (beside if has_holes else at_tear) == _TEXT
    wording, words = _wording(content, left + shift, min(right + shift, form_end), unit)
    has_an_end = not (cut_left and cut_right)

    if in_text:
        telling = (last > 0 and torn) or ((beats_chance or last > 0) and wording >= _SENTENCE)
        is_tail = torn and not cut_right and wording >= _TWO_WORDS
        doubtful = is_tail or (words > 1 and wording >= _THREE_WORDS) or wording >= _SENTENCE
    else:
        telling = (
            beats_chance
            or last > 0
            or ((torn or words > 1) and wording >= _THREE_WORDS)
            or (torn and has_an_end and words > 1 and wording >= _TWO_WORDS)
        )
        is_remnant = has_an_end and at_tear != _TEXT and beside != _TEXT and wording >= _ONE_WORD
        is_cut = torn or _class_of(_character(content, left + shift, unit)) == _SEPARATOR
        is_long_word = is_cut and min(bits // 2, (right - left) // unit) >= _LONG_WORD
        doubtful = wording >= _TWO_WORDS or (is_remnant and (words > 1 or is_long_word))
    return (TELLING if telling else ORDINARY if doubtful else grade), start, end


@subroutine
def _nearly_whole(
    data: Array, segment: Any, patterns: Patterns, form: Any, origin: int, whole: float
) -> tuple[int, int]:
    """From the first to the last byte that is right, if nearly all are; else zeros."""
    first, last, lost = 0, 0, 0.0
    for offset in range(form.length):
        position, at = origin + offset, form.start + offset
        bits = bits_in(patterns, at, at + 1)
        is_there = segment.start <= position < segment.end
        if not is_there or load8(data, position) != load8(patterns.content, at):
            lost += bits
            if lost > (1 - _NEARLY_ALL) * whole:
                return 0, 0
        elif bits:
            first, last = first if last else position, position + 1
    return first, last


@subroutine
def _character(data: Array, position: int, size: int) -> int:
    code = 0
    for offset in range(size):
        code |= int(np.int64(load8(data, position + offset)) << 8 * offset)
    return code


@subroutine
def _class_of(code: int) -> int:
    if code >= 0x80 or 0x61 <= code <= 0x7A:
        return _LOWER
    if 0x41 <= code <= 0x5A:
        return _UPPER
    if 0x30 <= code <= 0x39:
        return _DIGIT
    return _SEPARATOR if code <= 0x20 or 0x2C <= code <= 0x2F or code == 0x5F else _SIGN


@subroutine
def _is_inside_word(content: Array, position: int, unit: int) -> bool:
    before = _class_of(_character(content, position - unit, unit))
    after = _class_of(_character(content, position, unit))
    return (before == _UPPER and after == _LOWER) or (before == after and before != _SEPARATOR)


@subroutine
def _wording(content: Array, start: int, end: int, unit: int) -> tuple[int, int]:
    """The bits that these characters hold if they are words, and the number of words."""
    total, words, word, previous = 0, 0, 0, _SEPARATOR
    for position in range(start, end + unit, unit):
        code = _character(content, position, unit) if position < end else 0
        kind = _class_of(code)
        if kind != previous and not (previous == _UPPER and kind == _LOWER and word == 2):
            total += min(word, _ONE_WORD) + 2 * max(word - _LONGEST_WORD, 0)
            # Only random characters change class so soon.
            total += 3 * (kind != _SEPARATOR and 0 < word <= 4 and words > 0)
            words, word = words + (kind != _SEPARATOR), 0
        if kind != _SEPARATOR:
            word += _character_bits(code, unit)
        previous = kind
    return total, words


@inline
def _character_bits(code: int, unit: int) -> int:
    """A character of Chinese or Japanese holds as much as three letters."""
    if unit == 1:
        return 0 if 0x80 <= code < 0xC0 else 6 if code >= 0xE3 else 2
    return 6 if code >= 0x3000 else 2


@subroutine
def _surroundings(data: Array, segment: Any, edge: int, step: int) -> int:
    """Whether a sentence or a table of strings goes on beyond the character at `edge`.

    Eight random bytes pass for text about once in 250.
    """
    unit, printable, letters = abs(step), 0, 0
    own = _character(data, edge, unit)
    for distance in range(1, _CONTEXT + 1):
        position = edge + distance * step
        if not segment.start + 1 < position < segment.end - unit:
            break
        code = _character(data, position, unit)
        if code and not _is_printable(data, position, unit, own >> 8):
            return _TEXT if printable >= 7 else _UNCLEAR if printable >= 2 else _BINARY
        printable += code != 0 and (code < 0x80 or own >= 0x80)
        letters += code == 0x20 or 0x61 <= code <= 0x7A
        if letters == distance == 3:
            return _TEXT
    return _TEXT if printable >= 4 else _UNCLEAR if printable else _BINARY


@subroutine
def _is_printable(data: Array, position: int, unit: int, script: int) -> bool:
    code = _character(data, position, unit)
    if code < 0x80:
        return 0x20 <= code < 0x7F or 0x09 <= code <= 0x0D
    if unit > 1:
        return code >> 8 == script or (script >= 0x30 and 0x3000 <= code < 0xA000)
    if code >= 0xC0:
        return bool(0xC2 <= code < 0xF0 and load8(data, position + 1) & 0xC0 == 0x80)
    before, lead = load8(data, position - 1), load8(data, position - 2)
    return bool(0xC2 <= before < 0xF0 or (before & 0xC0 == 0x80 and 0xE0 <= lead < 0xF0))
