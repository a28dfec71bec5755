# SPDX-License-Identifier: MIT
"""What Bear's two programs must compute, each from the random constant in its image."""

import os
import struct
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from keytrace.targets.bear.shell import CONSTANT_SIZE

WORD = 2**32
# As in fft.c.
ARRAY_SIZE = 128 * 1024
MOST_POINTS = ARRAY_SIZE // 4
FILL, REVERSE_BITS, BUTTERFLIES = 0x10000, 0x20000, 0x40000
EVERY_PHASE = FILL | REVERSE_BITS | BUTTERFLIES
# Of a typical point's magnitude. Rounding to single precision accounts for about a fifth of it.
TOLERANCE = 1e-5


def _scramble(word: Any) -> Any:
    """Of a number, or of each in an array of 64-bit numbers."""
    word = (word ^ word >> 16) * 0x9E3779B1 % WORD
    return word ^ word >> 15


def _words(value: bytes) -> tuple[int, ...]:
    return struct.unpack("<8I", value)


def _scrambled(value: bytes) -> bytes:
    return struct.pack("<8I", *map(_scramble, _words(value)))


@dataclass(frozen=True)
class Worker:
    constant: bytes = field(default_factory=partial(os.urandom, CONSTANT_SIZE), repr=False)
    context_size = 416  # the paper's
    heap_size = CONSTANT_SIZE

    @property
    def on_stack(self) -> bytes:
        return _scrambled(self.constant)

    @property
    def in_heap(self) -> bytes:
        return _scrambled(self.on_stack)

    def digest(self, rounds: int) -> int:
        words = list(zip(*map(_words, (self.constant, self.on_stack, self.in_heap)), strict=True))
        digest = 0
        for number in range(rounds):
            in_code, on_stack, in_heap = words[number % len(words)]
            digest = (_scramble(digest ^ in_code) + (on_stack ^ in_heap)) % WORD
        return digest


@dataclass(frozen=True)
class Fft:
    constant: bytes = field(default_factory=partial(os.urandom, CONSTANT_SIZE), repr=False)
    context_size = 512
    heap_size = 2 * ARRAY_SIZE

    def signal(self, points: int) -> NDArray[np.float32]:
        """A row of real parts, and one of imaginary parts."""
        seeds = np.resize(np.array(_words(self.constant), np.uint64), points)
        real = _scramble((seeds + np.arange(points, dtype=np.uint64)) % WORD)
        return np.array([real, _scramble(real)]).astype(np.int32).astype("<f4")

    def is_transformed(self, heap: bytes, points: int) -> bool:
        """Whether the decrypted heap holds what NumPy makes of the signal."""
        signal = self.signal(points).astype(float)
        expected = np.fft.fft(signal[0] + 1j * signal[1])
        found = np.frombuffer(heap, "<f4").reshape(2, -1)[:, :points]
        bound = TOLERANCE * np.abs(expected).mean()
        with np.errstate(invalid="ignore"):
            return bool(np.all(np.abs(found - [expected.real, expected.imag]) <= bound))
