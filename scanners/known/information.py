# SPDX-License-Identifier: MIT
"""How many bits of surprise each byte of a value holds for someone who does not know it.

A match is evidence only to that extent: a run of zeros or a published test key is in any image.
"""

from itertools import pairwise
from math import log2

from keytrace.model.secret import Secret

PADDING = 0.0
PREDICTABLE = 0.01
"""Part of the value, but no evidence."""

_MIN_KEY_BITS = 64
MIN_TEXT_BITS = 28
_MIN_TEXT_LENGTH = 12
# Long enough that a random key holds such a run less than once in 100,000.
_PROGRESSION = 5
_REPEAT = 4
_QUOTATION = 6

_PUBLISHED = bytes.fromhex(
    # FIPS 197 and SP 800-38A
    "2b7e151628aed2a6abf7158809cf4f3c"
    "8e73b0f7da0e6452c810f32b809079e562f8ead2522c6b7b"
    "603deb1015ca71be2b73aef0857d77811f352c073b6108d72d9810a30914dff4"
    # IEEE 1619 (XTS): the digits of e and of pi
    "2718281828459045235360287471352662497757247093699959574966967627"
    "3141592653589793238462643383279502884197169399375105820974944592"
    # The GCM specification
    "feffe9928665731c6d6a8f9467308308"
    # RFC 3602 (CBC) and RFC 3686 (CTR)
    "06a9214036b8a15b512e03d534120006"
    "c286696d887c9aa0611bbb3e2025a45a"
    "ae6852f8121067cc4bf7a5765577f39e"
    # RFC 6979: K-163 and P-256
    "009a4d6792295a7f730fc3f2b49cbc0f62e862272f"
    "c9afa9d845ba75166b5c215767b1d6934e50c3db36e89b127b8a622b120f6721"
)


def is_text(secret: Secret) -> bool:
    printable = (
        secret.value.translate(None, b"\t\r\n").decode(errors="surrogateescape").isprintable()
    )
    return secret.kind == "passphrase" or (printable and len(secret.value) >= _MIN_TEXT_LENGTH)


def secret_bits(secret: Secret) -> list[float]:
    start, end = secret.span or (0, len(secret.value))
    bits = byte_bits(
        secret.value[start:end], text=is_text(secret), number=secret.kind == "ec-scalar"
    )
    return [PADDING] * start + bits + [PADDING] * (len(secret.value) - end)


def is_distinctive(secret: Secret) -> bool:
    """Whether finding the whole secret would mean anything."""
    return sum(secret_bits(secret)) >= (MIN_TEXT_BITS if is_text(secret) else _MIN_KEY_BITS)


def byte_bits(value: bytes, *, text: bool = False, number: bool = False) -> list[float]:
    """The bits in each byte. A `number` is big-endian, and its leading zeros are padding."""
    if number and (digits := value.lstrip(b"\0")):
        bits = byte_bits(digits)
        bits[0] = min(bits[0], digits[0].bit_length())
        return [PADDING] * (len(value) - len(digits)) + bits
    bits = _text_bits(value) if text else [_alphabet_bits(value)] * len(value)
    seen = set()
    steps = bytes(after - before & 0xFF for before, after in pairwise(value))
    for start in range(len(value) - _REPEAT + 1):
        gram = value[start : start + _REPEAT]
        if gram in seen:
            bits[start : start + _REPEAT] = [PREDICTABLE] * _REPEAT
        seen.add(gram)
        if steps.count(steps[start], start, start + _PROGRESSION - 1) == _PROGRESSION - 1:
            bits[start : start + _PROGRESSION] = [PREDICTABLE] * _PROGRESSION
        if value[start : start + _QUOTATION] in _QUOTATIONS:
            bits[start : start + _QUOTATION] = [PREDICTABLE] * _QUOTATION
    return bits


_QUOTATIONS = {
    _PUBLISHED[start : start + _QUOTATION] for start in range(len(_PUBLISHED) - _QUOTATION + 1)
}


def _alphabet_bits(value: bytes) -> float:
    distinct = len(set(value))
    return 8.0 if 3 * distinct > min(len(value), 256) else max(log2(distinct or 1), PREDICTABLE)


def character_class(byte: int) -> range:
    """The bytes that could stand in this one's place in a text of the same shape."""
    classes = range(0x61, 0x7B), range(0x41, 0x5B), range(0x30, 0x3A), range(0x80, 0xC0)
    return next((members for members in classes if byte in members), range(byte, byte + 1))


def _text_bits(value: bytes) -> list[float]:
    """Prose holds about two bits a letter. Only a change of character class earns more."""
    classes = [character_class(0x61 if byte == 0x20 else min(byte, 0x80)) for byte in b" " + value]
    return [2.0 if before == after else 5.0 for before, after in pairwise(classes)]
