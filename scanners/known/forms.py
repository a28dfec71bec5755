# SPDX-License-Identifier: MIT
"""The byte patterns in which a secret can show: what derives from it, byte orders and text."""

import base64
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from keytrace.model.secret import Secret
from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.known.information import byte_bits, is_text, secret_bits
from keytrace.scanners.known.readings import derived_values, joined, readings

AS_IS = "as-is"
# Name: whether the value is reversed, and the size of the words whose bytes are then swapped.
BYTE_ORDERS = {
    AS_IS: (False, 1),
    "reversed": (True, 1),
    "32-bit words swapped": (False, 4),
    "64-bit words swapped": (False, 8),
    "32-bit words in reverse": (True, 4),
    "64-bit words in reverse": (True, 8),
}
# printf shows a word's most significant byte first, so a register dump is a swapped order.
_HEX_ORDERS = (AS_IS, "reversed", "32-bit words swapped", "64-bit words swapped")
_DIGITS = {"hex": b"0123456789abcdef", "upper-case hex": b"0123456789ABCDEF"}


@dataclass(frozen=True)
class Form:
    """One pattern that gives a secret away."""

    name: str
    pattern: bytes = field(repr=False)
    derived: bool
    text: bool


@dataclass(frozen=True)
class FormSet:
    """Values of one length in one form, a row each, so that hundreds cost little more than one."""

    labels: list[str]
    """The name of each derived value, or "" for the secret itself."""
    patterns: Array = field(repr=False)
    bits: Array = field(repr=False)
    """The information in each byte of each pattern."""
    order: str = AS_IS
    encoding: str = ""
    words: Array | None = field(default=None, repr=False)
    """The 32-bit words that the pattern shows one after another, padding included."""
    word_span: int = 4
    """The bytes of pattern that show one word."""
    lead: int = 0
    """The bytes of padding that were cut from the front of the first word."""
    reading: Secret | None = None
    """Which of the secret's readings the patterns show. None for derived values."""
    character_size: int = 0
    """The bytes to a character, if the pattern is a text that can be read as it lies."""

    @property
    def derived(self) -> bool:
        return bool(self.labels[0])

    def name(self, row: int) -> str:
        order = "" if self.order == AS_IS else self.order
        label = self.reading.name if self.reading else self.labels[row]
        return joined(label, order, self.encoding) or AS_IS


def forms(secret: Secret) -> list[Form]:
    """Every pattern that a scan looks for."""
    return [
        Form(each.name(row), pattern.tobytes(), each.derived, bool(each.encoding))
        for each in form_sets(secret)
        for row, pattern in enumerate(each.patterns)
    ]


def form_sets(secret: Secret) -> Iterator[FormSet]:
    """The patterns of every reading of the secret, and then of all that derives from them."""
    digits = secret.value.hex().encode()
    for reading in readings(secret):
        if reading.value in (digits, digits.upper()):
            # The secret's own forms hold this text already, in all but one encoding.
            case = "hex" if reading.value == digits else "upper-case hex"
            wide = _interleave(_hex(_own_set(secret), case), 1, bytes(3), f"{case} in UTF-32")
            yield replace(wide, reading=replace(secret, name=""))
        else:
            yield from (replace(each, reading=reading) for each in _forms_of(reading))

    number = secret.kind == "ec-scalar"
    by_length = defaultdict[int, dict[str, bytes]](dict)
    for name, value in derived_values(secret).items():
        by_length[len(value)][name] = value
    for named in by_length.values():
        values = list(named.values())
        bits = [byte_bits(v, text=is_text(Secret("", v)), number=number) for v in values]
        for each in byte_orders(value_set(list(named), values, bits), number):
            yield each
            if each.order in _HEX_ORDERS:
                yield _hex(each, "hex")


def _own_set(secret: Secret) -> FormSet:
    return value_set([""], [secret.value], [secret_bits(secret)])


def _forms_of(reading: Secret) -> Iterator[FormSet]:
    own = _own_set(reading)
    orders = {each.order: each for each in byte_orders(own, reading.kind == "ec-scalar")}
    orders[AS_IS] = replace(orders[AS_IS], character_size=int(is_text(reading)))
    if reading.kind == "plaintext":
        yield orders[AS_IS]
    else:
        yield from orders.values()
        yield from _text_forms(reading, own, orders)


def value_set(labels: list[str], values: list[bytes], bits: list[list[float]]) -> FormSet:
    patterns = np.frombuffer(b"".join(values), np.uint8).reshape(len(values), -1)
    return FormSet(labels, patterns, np.array(bits, np.float32))


def byte_orders(values: FormSet, number: bool) -> Iterator[FormSet]:
    """The values in each byte order. A number fills its words from its low end."""
    size = values.patterns.shape[1]
    padding = [size] * (-size % 8)
    columns = np.array([*padding, *range(size)] if number else [*range(size), *padding])
    blank = np.zeros((len(values.labels), 1), np.uint8)
    patterns, bits = np.hstack([values.patterns, blank]), np.hstack([values.bits, blank])
    for order, (reverse, width) in BYTE_ORDERS.items():
        moved = (columns[::-1] if reverse else columns).reshape(-1, width)[:, ::-1].ravel()
        lead, *_, last = [*np.flatnonzero(moved < size).tolist()] * 2
        kept = moved[lead : last + 1]
        words = np.ascontiguousarray(patterns[:, moved]).view("<u4")
        yield FormSet(values.labels, patterns[:, kept], bits[:, kept], order, "", words, 4, lead)


def _text_forms(secret: Secret, own: FormSet, orders: dict[str, FormSet]) -> Iterator[FormSet]:
    if is_text(secret):
        yield from _spellings(secret.value, own)
    for case in _DIGITS:
        yield from (_hex(orders[order], case) for order in _HEX_ORDERS)
        digits = _hex(own, case)
        yield _interleave(digits, 2, b" ", f"{case} with spaces")
        yield _interleave(digits, 2, b":", f"{case} with colons")
        yield _interleave(digits, 1, b"\0", f"{case} in UTF-16")
    for phase in range(3):
        yield _base64(own, phase, b"+/", "base64")
        yield _base64(own, phase, b"-_", "base64url")
    yield _interleave(_base64(own, 0, b"+/", "base64"), 1, b"\0", "base64 in UTF-16")


def _hex(binary: FormSet, case: str) -> FormSet:
    nibbles = np.stack([binary.patterns >> 4, binary.patterns & 15], axis=2)
    return replace(
        binary,
        patterns=np.frombuffer(_DIGITS[case], np.uint8)[nibbles.reshape(len(nibbles), -1)],
        bits=np.repeat(binary.bits / 2, 2, axis=1),
        encoding=case,
        word_span=8,
        lead=2 * binary.lead,
    )


def _interleave(text: FormSet, every: int, separator: bytes, encoding: str) -> FormSet:
    gaps = np.arange(every, text.patterns.shape[1], every).repeat(len(separator))
    patterns = np.insert(text.patterns, gaps, separator[0], axis=1)
    return FormSet(text.labels, patterns, np.insert(text.bits, gaps, 0, axis=1), AS_IS, encoding)


def _base64(own: FormSet, phase: int, alphabet: bytes, encoding: str) -> FormSet:
    """The digits that depend on the value alone, when `phase` other bytes come before it."""
    value = own.patterns.tobytes()
    first, last = -(-8 * phase // 6), 8 * (phase + len(value)) // 6
    digits = base64.b64encode(bytes(phase) + value, alphabet)[first:last]
    each_bit = np.repeat(own.bits[0] / 8, 8)[6 * first - 8 * phase :][: 6 * len(digits)]
    bits = each_bit.reshape(-1, 6).sum(axis=1).tolist()
    return replace(value_set([""], [digits], [bits]), encoding=encoding)


def _spellings(value: bytes, own: FormSet) -> Iterator[FormSet]:
    text = value.decode(errors="surrogateescape")
    yield replace(_spelled(text, own, "utf-16-le", "UTF-16"), character_size=2)
    yield replace(_spelled(text, own, "utf-32-le", "UTF-32"), character_size=4)
    if max(text) > "\xff":
        yield _spelled(text, own, "utf-16-be", "big-endian UTF-16")
        yield _spelled(text, own, "utf-32-be", "big-endian UTF-32")
    elif not text.isascii():
        # Python, Java and JavaScript hold such a string in one byte a character.
        yield replace(_spelled(text, own, "latin-1", "Latin-1"), character_size=1)


def _spelled(text: str, own: FormSet, codec: str, encoding: str) -> FormSet:
    """Without its last zeros, the little-endian form of Latin-1 is found in big-endian text too."""
    pattern, bits, position = b"", [], 0
    for character in text:
        size = len(character.encode(errors="surrogateescape"))
        units = character.encode(codec, "surrogatepass")
        share = float(own.bits[0, position : position + size].sum()) / (
            len(units) - units.count(0) or 1
        )
        pattern, position = pattern + units, position + size
        bits += [share if byte else 0.0 for byte in units]
    pattern = pattern.rstrip(b"\0") or pattern
    return replace(value_set([""], [pattern], [bits[: len(pattern)]]), encoding=encoding)
