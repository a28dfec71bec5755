# SPDX-License-Identifier: MIT
"""What every image format is reduced to: a stream of addressed extents."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from keytrace.scanners.images.storage import MemoryStorage, Storage


@dataclass(frozen=True, slots=True)
class Extent(Storage):
    """A run of bytes at consecutive addresses, which lies at `start` in a storage."""

    storage: Storage
    start: int
    size: int
    address: int = 0
    """Physical where the format has addresses, else a file offset."""
    layer: str = ""
    """The address space: "" for the main one, or a name such as "hibernation"."""

    def read_into(self, offset: int, buffer: memoryview) -> None:
        """Fill all of the buffer. Safe from several threads, until the image is closed."""
        self.storage.read_into(self.start + offset, buffer.cast("B"))


def extent_of(data: bytes | bytearray, address: int, layer: str = "") -> Extent:
    return Extent(MemoryStorage(data), 0, len(data), address, layer)


@dataclass
class Image:
    """An open image. `extents` can be walked once, and `problems` is complete only afterwards."""

    path: str
    format: str
    extents: Iterator[Extent]
    size: int | None = None
    """How many bytes the extents will total, where that is known beforehand."""
    problems: list[str] = field(default_factory=list)
    """Reading an extent can add to these too: what cannot be read comes back as zeros."""
    wrappers: tuple[str, ...] = ()
    """What was unpacked to reach the format, outermost first, such as ("gzip",)."""
    may_be_blank: bool = False
    """Otherwise, memory that is all zeros or all ones counts as a failed capture."""
