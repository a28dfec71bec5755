# SPDX-License-Identifier: MIT
"""A position in an image's bytes, so that one reader serves both files and pipes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from keytrace.scanners.images.image import Extent, extent_of
from keytrace.scanners.images.problems import Problems
from keytrace.scanners.images.storage import Storage

BLOCK_SIZE = 2 << 20
"""The most that an extent holds in memory."""

FILE_LAYER = "file"
"""Bytes that have no address of their own, such as notes, at their offset in the file."""

_ALL = 1 << 64


class Source(ABC):
    """Every method gives less than was asked for only at the end of the bytes."""

    size: int | None = None

    def __init__(self, problems: Problems) -> None:
        self.problems = problems
        self.position = 0
        self.outermost: Source = self
        """The file or pipe that this was decompressed from."""
        self.set_aside: list[Extent] = []
        """What a wrapper passed over, but left out of the image inside it."""
        self.reopen: Callable[[], StoredSource | None] = lambda: None
        """The same bytes from their start, to be read in any order. A pipe has none."""

    @abstractmethod
    def read_at(self, offset: int, size: int) -> bytearray:
        """The position stays. A stream has nothing before it, and holds all up to the end."""

    @abstractmethod
    def skip(self, size: int) -> None:
        """Pass over bytes that have been peeked at."""

    @abstractmethod
    def take(self, size: int, address: int, layer: str = "") -> Iterator[Extent]:
        """Pass on the next bytes as extents. Any size is safe, however large."""

    def peek(self, size: int) -> bytearray:
        return self.read_at(self.position, size)

    def read(self, size: int) -> bytearray:
        data = self.peek(size)
        self.skip(len(data))
        return data

    def take_rest(self, layer: str) -> Iterator[Extent]:
        return self.take(_ALL, self.position, layer)


class StoredSource(Source):
    """Its extents are read later, by the threads that scan them."""

    size: int

    def __init__(self, storage: Storage, problems: Problems) -> None:
        super().__init__(problems)
        self.storage = storage
        self.size = storage.size

    def read_at(self, offset: int, size: int) -> bytearray:
        return self.storage.read(offset, size)

    def skip(self, size: int) -> None:
        self.position += size

    def take(self, size: int, address: int, layer: str = "") -> Iterator[Extent]:
        start = self.position
        size = min(size, self.storage.size - start)
        if size > 0:
            self.position += size
            yield Extent(self.storage, start, size, address, layer)


def stored(source: Source) -> StoredSource:
    """The source that is given to a format that declares `random_access`."""
    assert isinstance(source, StoredSource)
    return source


class StreamSource(Source):
    """Bytes that come once and in order: a pipe, or a decompressor's output."""

    def __init__(self, blocks: Iterator[bytes], problems: Problems) -> None:
        super().__init__(problems)
        self._blocks = blocks
        self._ahead = bytearray()
        self._observe: Callable[[bytes], None] | None = None

    def copy_to(self, observe: Callable[[bytes], None]) -> None:
        """Show all bytes from the present position on to `observe` as well."""
        observe(bytes(self._ahead))
        self._observe = observe

    def read_at(self, offset: int, size: int) -> bytearray:
        end = offset - self.position + size
        while len(self._ahead) < end and (block := next(self._blocks, None)) is not None:
            self._ahead += block
            if self._observe:
                self._observe(block)
        return self._ahead[end - size : end]

    def skip(self, size: int) -> None:
        del self._ahead[:size]
        self.position += size

    def take(self, size: int, address: int, layer: str = "") -> Iterator[Extent]:
        end = address + size
        while address < end and (data := self.read(min(end - address, BLOCK_SIZE))):
            yield extent_of(data, address, layer)
            address += len(data)
