# SPDX-License-Identifier: MIT
"""The CRC32 of a hibernation image, put together from chunks that are read in any order.

The kernel runs `crc32_le` from 0, with no inversion, so the CRC is linear in the data.
"""

import threading
from functools import cache, reduce
from operator import xor

from zlib_ng import zlib_ng

_INVERT = 0xFFFFFFFF


def _crc32_le(crc: int, data: bytes | bytearray) -> int:
    return zlib_ng.crc32(data, crc ^ _INVERT) ^ _INVERT


@cache
def _bits_after_zeros(size: int) -> list[int]:
    zeros = bytes(size)
    return [_crc32_le(1 << bit, zeros) for bit in range(32)]


class ChunkedCrc:
    def __init__(self) -> None:
        self.value = 0
        self.chunks_joined = 0
        self._waiting: dict[int, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def add(self, index: int, data: bytes | bytearray) -> None:
        """Adding a chunk again changes nothing."""
        entry = (_crc32_le(0, data), len(data))
        with self._lock:
            if index >= self.chunks_joined:
                self._waiting[index] = entry
            while self.chunks_joined in self._waiting:
                crc, size = self._waiting.pop(self.chunks_joined)
                moved = (b for i, b in enumerate(_bits_after_zeros(size)) if self.value >> i & 1)
                self.value = reduce(xor, moved, crc)
                self.chunks_joined += 1
