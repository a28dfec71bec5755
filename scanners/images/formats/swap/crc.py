# SPDX-License-Identifier: MIT
"""The CRC32 of a hibernation image, put together from chunks that are read in any order.

The kernel runs `crc32_le` from 0, with no inversion, so the CRC is linear in the data.
"""

import threading

from zlib_ng import zlib_ng

_INVERT = 0xFFFFFFFF


class ChunkedCrc:
    def __init__(self) -> None:
        self.value = 0
        self.chunks_joined = 0
        self._waiting: dict[int, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def add(self, index: int, data: bytes | bytearray) -> None:
        """Adding a chunk again changes nothing."""
        entry = (zlib_ng.crc32(data, _INVERT) ^ _INVERT, len(data))
        with self._lock:
            if index >= self.chunks_joined:
                self._waiting[index] = entry
            while self.chunks_joined in self._waiting:
                crc, size = self._waiting.pop(self.chunks_joined)
                self.value = zlib_ng.crc32_combine(self.value, crc, size)
                self.chunks_joined += 1
