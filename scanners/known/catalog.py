# SPDX-License-Identifier: MIT
"""The forms of all secrets and their decoys, packed and indexed for the matcher."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from math import log2
from typing import Any, NamedTuple

import numpy as np

from keytrace.model.secret import Secret
from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.jit import inline
from keytrace.scanners.known import chance, sieve
from keytrace.scanners.known.decoys import decoys
from keytrace.scanners.known.forms import BYTE_ORDERS, FormSet, byte_orders, form_sets, value_set
from keytrace.scanners.known.information import MIN_TEXT_BITS, PREDICTABLE, is_text, secret_bits

OWN, DECOY, DERIVED = range(3)

FORM = np.dtype(
    [
        ("start", "i8"),
        ("length", "i8"),
        ("secret", "i8"),
        ("role", "i8"),
        ("value_size", "i8"),
        ("word_span", "i8"),
        ("lead", "i8"),
        ("first_word", "i8"),  # -1 if the form shows no words
        ("sieve", "i8"),
        ("character_size", "i8"),
        ("min_fragment_bits", "f8"),
        ("whole_bits", "f8"),  # a whole match that holds this many is a finding in any image
        ("secret_cost", "f8"),
        ("flipped_cost", "f8"),
        ("text", "?"),
        ("prose", "?"),  # shows a passphrase, so that ordinary text may hold a part of it
        ("follows", "?"),  # a derived value in the same encoding as the form before it
        ("exclusive", "?"),  # a whole match leaves nothing else to find in its bytes
    ],
    align=True,
)
WORD = np.dtype([("identity", "u4"), ("other_half", "u4"), ("bits", "f8"), ("gain", "f8")])
ENTRY = np.dtype([("form", "i8"), ("offset", "i8")])

# Gram and stride. Text has fewer bits to the byte, so it takes longer grams to keep hits rare:
# binary forms are seen from 4 bytes, hex and base64 from 8, and sparser text from 15.
_SIEVES = ((4, 1), (5, 4), (8, 8))
_MIN_TELLING_BYTES = 4
_SLACK = 8


class Patterns(NamedTuple):
    forms: Array
    content: Array
    """All patterns end to end. The next two arrays go by position in it."""
    bits_before: Array
    fragment_cost: Array
    words: Array


@inline
def bits_in(patterns: Patterns, start: int, end: int) -> Any:
    return patterns.bits_before[end] - patterns.bits_before[start]


class Index(NamedTuple):
    sieve: sieve.Sieve
    entries: Array
    """Where each of the sieve's grams comes from."""


class Catalog:
    def __init__(self, secrets: Sequence[Secret]) -> None:
        self._sets = [
            (number, role, each)
            for number, secret in enumerate(secrets)
            for role, each in _sets_of(secret)
        ]
        self._first_forms = np.cumsum([0] + [len(s.labels) for *_, s in self._sets]).tolist()
        forms = self._describe_forms(secrets)
        content = np.concatenate(
            [*(each.patterns.ravel() for *_, each in self._sets), np.zeros(_SLACK, np.uint8)]
        )
        bits = np.concatenate([[0.0], *(each.bits.ravel() for *_, each in self._sets)])
        self._form_at = np.repeat(np.arange(len(forms)), forms["length"])
        self._offset_at = np.arange(len(self._form_at)) - forms["start"][self._form_at]
        self._left_at = forms["length"][self._form_at] - self._offset_at
        self._bits_before = np.cumsum(bits)
        self.patterns = Patterns(
            forms, content, self._bits_before, self._fragment_costs(forms), self._words(forms)
        )
        self.indexes = [self._index(number) for number in np.unique(forms["sieve"])]
        self.longest_pattern = int(forms["length"].max())

    def form_name(self, form: int) -> str:
        number = bisect_right(self._first_forms, form) - 1
        return self._sets[number][2].name(form - self._first_forms[number])

    def short_grams(self, secret: int, role: int, size: int) -> Array:
        """The secret's or its decoys' binary grams of this size that hold no padding."""
        forms = self.patterns.forms
        chosen = forms[(forms["secret"] == secret) & (forms["role"] == role) & ~forms["text"]]
        positions = np.concatenate(
            [np.arange(form["start"], form["start"] + form["length"] - size + 1) for form in chosen]
        )
        for offset in range(size):
            positions = positions[self._bits(positions + offset, 1) > 0]
        return sieve.grams_at(self.patterns.content, positions, size)

    def shortest_detectable(self, secret: int, needed: float) -> int:
        """The length from which every fragment of the secret is a finding."""
        forms = self.patterns.forms
        form = forms[np.argmax(forms["secret"] == secret)]
        start, size = int(form["start"]), int(form["length"])
        whole = float(self._bits(np.array(start), size))
        large_part = max(chance.LARGE_PART * whole, chance.MIN_PART_BITS)
        for length in range(1, size):
            starts = np.arange(start, start + size - length + 1)
            starts = starts[self._bits(starts, 1) > 0]
            enough = np.maximum(
                needed + self.patterns.fragment_cost[starts], form["min_fragment_bits"]
            )
            if form["prose"]:
                enough = np.minimum(enough, large_part)
            if np.all(self._bits(starts, length) >= enough):
                return length
        return size

    def _bits(self, positions: Array, length: int | Array) -> Array:
        ends: Array = positions + length
        return np.asarray(self._bits_before[ends] - self._bits_before[positions])

    def _describe_forms(self, secrets: Sequence[Secret]) -> Array:
        sets = np.zeros(len(self._sets), FORM)
        for index, (number, role, each) in enumerate(self._sets):
            reverse, width = BYTE_ORDERS[each.order]
            form, secret = sets[index], each.reading or secrets[number]
            form["secret"], form["role"], form["value_size"] = number, role, len(secret.value)
            form["length"], form["text"] = each.patterns.shape[1], bool(each.encoding)
            form["word_span"], form["lead"] = each.word_span, each.lead
            form["sieve"], form["character_size"] = _choose_sieve(each), each.character_size
            form["prose"] = role == OWN and is_text(secret) and secret.kind != "plaintext"
            wordy = is_text(secret) and (role != DERIVED or _holds_text(each))
            form["min_fragment_bits"] = chance.MIN_PASSPHRASE_FRAGMENT_BITS * wordy
            if role == DERIVED:
                form["whole_bits"] = MIN_TEXT_BITS if is_text(secret) else np.inf
            # Between two copies of a key lies a match of an order that only moves its words.
            form["exclusive"] = role != DECOY and not (reverse and width > 1)
        forms = np.repeat(sets, np.diff(self._first_forms))
        forms["follows"] = forms["role"] == DERIVED
        forms["follows"][self._first_forms[:-1]] = False
        forms["start"] = np.cumsum(forms["length"]) - forms["length"]
        sizes = np.bincount(forms["secret"], forms["length"]).tolist()
        forms["secret_cost"] = chance.secret_costs(sizes)[forms["secret"]]
        forms["flipped_cost"] = chance.FLIPPED_COST + log2(len(forms))
        return forms

    def _fragment_costs(self, forms: Array) -> Array:
        form_at = self._form_at
        costs = np.full(len(form_at), np.inf)
        usable = self._bits(np.arange(len(form_at)), self._left_at) >= chance.MIN_FRAGMENT_BITS
        starts = np.flatnonzero(usable & (forms["role"] != DECOY)[form_at])
        owners = form_at[starts]
        aligned = (self._offset_at[starts] + forms["lead"][owners]) % (2 * forms["word_span"])[
            owners
        ]
        for part in _by_secret(forms["secret"][owners]):
            form = owners[part]
            costs[starts[part]] = (chance.LONE_COST + forms["secret_cost"])[
                form
            ] + chance.fragment_costs(
                (forms["role"] == DERIVED)[form], forms["text"][form], aligned[part] == 0
            )
        return costs

    def _words(self, forms: Array) -> Array:
        counts = np.zeros(len(forms), np.int64)
        values = []
        for first, (_, role, each) in zip(self._first_forms, self._sets, strict=False):
            if each.words is not None and role != DECOY:
                counts[first : first + len(each.words)] = each.words.shape[1]
                values.append(each.words.ravel())
        firsts = np.cumsum(counts) - counts
        forms["first_word"] = np.where(counts, firsts, -1)
        owners = np.repeat(np.arange(len(forms)), counts)
        span = forms["word_span"][owners]
        offsets = (np.arange(len(owners)) - firsts[owners]) * span - forms["lead"][owners]
        inside = (offsets >= 0) & (offsets + span <= forms["length"][owners])
        bits = self._bits((forms["start"][owners] + offsets) * inside, span * inside)

        words = np.zeros(len(owners), WORD)
        words["bits"] = bits
        value = np.concatenate(values)
        words["identity"] = np.minimum(value, value.byteswap())
        words["other_half"] = words["identity"].reshape(-1, 2)[:, ::-1].ravel()
        for part in _by_secret(forms["secret"][owners]):
            form = owners[part]
            words["gain"][part] = bits[part] - chance.word_costs(
                (forms["role"] == DERIVED)[form], forms["text"][form], words["identity"][part]
            )
        words["gain"][bits < chance.MIN_WORD_BITS] = 0
        return words

    def _are_telling(self, positions: Array, gram: int, stride: int) -> Array:
        """Grams of mostly padding hit all over an image, so they serve only where no other can."""
        before = np.cumsum(np.diff(self._bits_before, prepend=0) > 2 * PREDICTABLE)
        telling = before[positions + gram] - before[positions] >= _MIN_TELLING_BYTES
        phases = self._form_at[positions] * stride + self._offset_at[positions] % stride
        return np.asarray(telling | (np.bincount(phases, telling) == 0)[phases])

    def _index(self, number: int) -> Index:
        forms, (gram, stride) = self.patterns.forms, _SIEVES[number]
        positions = np.flatnonzero(
            (forms["sieve"] == number)[self._form_at] & (self._left_at >= gram)
        )
        grams = sieve.grams_at(self.patterns.content, positions, gram)
        usable = (grams != 0) & (self._bits(positions, gram) > 0)
        positions, grams = positions[usable], grams[usable]
        telling = self._are_telling(positions, gram, stride)
        built, order = sieve.build(grams[telling], gram, stride)
        positions = positions[telling][order]
        entries = np.zeros(len(positions), ENTRY)
        entries["form"], entries["offset"] = self._form_at[positions], self._offset_at[positions]
        if len(entries):
            _mark_shared(forms, entries["form"], built.grams)
        return Index(built, entries)


def _sets_of(secret: Secret) -> list[tuple[int, FormSet]]:
    sets = [(DERIVED if each.derived else OWN, each) for each in form_sets(secret)]
    values = decoys(secret)
    decoy_set = value_set([""] * len(values), values, [secret_bits(secret)] * len(values))
    return sets + [(DECOY, each) for each in byte_orders(decoy_set, secret.kind == "ec-scalar")]


def _holds_text(form_set: FormSet) -> bool:
    """Round keys do not, even if their key was written as text."""
    return bool(form_set.bits.max() < (4 if form_set.encoding else 8))


def _choose_sieve(form_set: FormSet) -> int:
    """The sieve for the encoding, unless the whole pattern could slip through it."""
    sparse = form_set.encoding.endswith(("spaces", "colons", "UTF-16", "UTF-32"))
    number = bool(form_set.encoding) + sparse
    while number and (
        sum(_SIEVES[number]) - 1 > form_set.patterns.shape[1]
        or bytes(_SIEVES[number][0]) in form_set.patterns.tobytes()
    ):
        number -= 1
    return number


def _by_secret(secrets: Array) -> list[slice]:
    bounds = [0, *(np.flatnonzero(np.diff(secrets)) + 1).tolist(), len(secrets)]
    return [slice(start, end) for start, end in pairwise(bounds)]


def _mark_shared(forms: Array, owners: Array, grams: Array) -> None:
    """A form is not exclusive if it shares a gram with another secret, or an earlier role."""
    is_first = np.concatenate([[True], grams[1:] != grams[:-1]])
    firsts, group = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    secrets, roles = forms["secret"][owners], forms["role"][owners]
    foreign = np.minimum.reduceat(secrets, firsts) != np.maximum.reduceat(secrets, firsts)
    quoting = np.minimum.reduceat(roles, firsts)[group] < roles
    forms["exclusive"][owners[foreign[group] | quoting]] = False
