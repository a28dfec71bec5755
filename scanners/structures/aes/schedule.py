# SPDX-License-Identifier: MIT
"""The AES key schedule of FIPS 197, section 5.2.

A word is four bytes read as a little-endian number, and `nk` is the key's length in words. The
word functions are plain integer Python, so that Numba can compile this same code.
"""

from typing import Any

import numpy as np

from keytrace.errors import KeytraceError
from keytrace.scanners.engine.arrays import Array

KEY_SIZES = (16, 24, 32)
MAX_WORDS = 60


def double(word: Any) -> Any:
    """Multiply each byte by x in GF(2^8)."""
    return (word & 0x7F7F7F7F) << 1 ^ (word >> 7 & 0x01010101) * 0x1B


def _powers_of_three() -> list[int]:
    powers = [1]
    while len(powers) < 255:
        powers.append(powers[-1] ^ double(powers[-1]))
    return powers


def _sbox() -> Array:
    powers = _powers_of_three()
    inverse = np.zeros(256, np.int64)
    inverse[powers] = [powers[-exponent] for exponent in range(255)]
    spread = inverse ^ inverse << 1 ^ inverse << 2 ^ inverse << 3 ^ inverse << 4
    return np.asarray((spread ^ spread >> 8) & 0xFF ^ 0x63)


SBOX = _sbox()

LINEAR = -1
SUBSTITUTE = 0
_ROUND_CONSTANTS = (0x01, 0x02, 0x04, 0x08, 0x10, 0x20, 0x40, 0x80, 0x1B, 0x36)


def _steps() -> Array:
    steps = np.full((9, MAX_WORDS), LINEAR, np.int64)
    steps[8, 12::8] = SUBSTITUTE
    for nk in (4, 6, 8):
        for index, constant in zip(range(nk, MAX_WORDS, nk), _ROUND_CONSTANTS, strict=False):
            steps[nk, index] = constant
    return steps


STEPS = _steps()
"""How word i comes from word i - 1, by [nk, i]: LINEAR, SUBSTITUTE or a round constant."""


def word_count(nk: int) -> int:
    return 4 * nk + 28


def rotate(word: Any, bits: int) -> Any:
    return (word >> bits | word << 32 - bits) & 0xFFFFFFFF


def feedback(previous: Any, step: int) -> Any:
    """What word i - 1 adds to word i - nk to make word i."""
    if step == LINEAR:
        return previous
    substituted = (
        SBOX[previous & 0xFF]
        | SBOX[previous >> 8 & 0xFF] << 8
        | SBOX[previous >> 16 & 0xFF] << 16
        | SBOX[previous >> 24 & 0xFF] << 24
    )
    return substituted if step == SUBSTITUTE else rotate(substituted, 8) ^ step


def mix_column(word: Any) -> Any:
    pairs = word ^ rotate(word, 8)
    return double(pairs) ^ rotate(word, 8) ^ rotate(pairs, 16)


def unmix_column(word: Any) -> Any:
    return mix_column(word ^ double(double(word ^ rotate(word, 16))))


def expand(words: Array, nk: int, first: int) -> None:
    """Complete a schedule from the nk words that start at `first`."""
    for index in range(first + nk, word_count(nk)):
        words[index] = words[index - nk] ^ feedback(words[index - 1], STEPS[nk, index])
    for index in range(first + nk - 1, nk - 1, -1):
        words[index - nk] = words[index] ^ feedback(words[index - 1], STEPS[nk, index])


def schedule_of(key: bytes) -> Array:
    nk = len(key) // 4
    words = np.zeros(word_count(nk), np.int64)
    words[:nk] = np.frombuffer(key, "<u4")
    expand(words, nk, 0)
    return words


def to_bytes(words: Array) -> bytes:
    return words.astype("<u4").tobytes()


def expand_key(key: bytes) -> bytes:
    """The encryption schedule of an AES key, in the byte order of FIPS 197."""
    if len(key) not in KEY_SIZES:
        raise KeytraceError(f"an AES key has 16, 24 or 32 bytes, and this one has {len(key)}.")
    return to_bytes(schedule_of(key))


def round_keys(key: bytes) -> dict[str, bytes]:
    """Every round key by name, with those of the equivalent inverse cipher (section 5.3.5)."""
    rounds = schedule_of(key).reshape(-1, 4)
    named = {f"round key {number}": to_bytes(words) for number, words in enumerate(rounds)}
    for number, words in enumerate(unmix_column(rounds[1:-1]), start=1):
        named[f"decryption round key {number}"] = to_bytes(words)
    return named
