# SPDX-License-Identifier: MIT
"""Bytes that can be read at any offset, from any thread."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache

from keytrace.scanners.images.problems import Problems

_UNREADABLE_STEP = 4096
_BLANK_STEP = 1 << 20


class Storage(ABC):
    __slots__ = ()
    size: int

    @abstractmethod
    def read_into(self, offset: int, buffer: memoryview) -> None:
        """Fill the buffer from below `size`. What cannot be read is a problem, and zeros."""

    def read(self, offset: int, size: int) -> bytearray:
        """Return fewer bytes than asked for only at the end."""
        data = bytearray(max(0, min(size, self.size - offset)))
        self.read_into(offset, memoryview(data))
        return data

    def is_blank(self, start: int, end: int) -> bool:
        blocks = (
            self.read(at, min(_BLANK_STEP, end - at)) for at in range(start, end, _BLANK_STEP)
        )
        return all(block == bytes(len(block)) for block in blocks)


class MemoryStorage(Storage):
    def __init__(self, data: bytes | bytearray) -> None:
        self._data = memoryview(data)
        self.size = len(data)

    def read_into(self, offset: int, buffer: memoryview) -> None:
        buffer[:] = self._data[offset : offset + len(buffer)]


class FileStorage(Storage):
    """A file or block device. It is not mapped, since a map turns a read error into SIGBUS."""

    def __init__(self, descriptor: int, size: int, problems: Problems) -> None:
        self._descriptor = descriptor
        self._problems = problems
        self.size = size

    def read_into(self, offset: int, buffer: memoryview) -> None:
        while buffer:
            try:
                count = os.preadv(self._descriptor, [buffer], offset)
            except OSError as error:
                self._problems.report(
                    f"cannot be read at offset {offset:#x}: {error.strerror}. "
                    "Check the device, or scan a copy."
                )
                count = min(len(buffer), _UNREADABLE_STEP - offset % _UNREADABLE_STEP)
                buffer[:count] = bytes(count)
            if not count:
                self._problems.report("shrank while it was read. Scan it when nothing writes it.")
                buffer[:] = bytes(len(buffer))
                return
            offset += count
            buffer = buffer[count:]


class DecodedStorage(Storage):
    """Equal blocks that are decoded on demand, in the thread that reads them.

    The last few are kept, because neighbouring extents and overlapping reads share blocks.
    """

    def __init__(
        self, size: int, block_size: int, decode: Callable[[int], bytes | bytearray]
    ) -> None:
        self.size = size
        self._block_size = block_size
        self._decode = lru_cache(maxsize=8)(decode)

    def read_into(self, offset: int, buffer: memoryview) -> None:
        while buffer:
            index, within = divmod(offset, self._block_size)
            count = min(len(buffer), self._block_size - within)
            buffer[:count] = memoryview(self._decode(index))[within : within + count]
            offset += count
            buffer = buffer[count:]
