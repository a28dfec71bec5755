# SPDX-License-Identifier: MIT
"""What every image format is reduced to: a stream of addressed extents."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol


class Extent(Protocol):
    """A run of bytes at consecutive addresses."""

    @property
    def address(self) -> int:
        """Physical where the format has addresses, else a file offset."""

    @property
    def size(self) -> int: ...

    @property
    def layer(self) -> str:
        """The address space: "" for the main one, or a name such as "hibernation"."""

    def read_into(self, offset: int, buffer: memoryview) -> None:
        """Fill all of the buffer. Safe from several threads, until the image is closed."""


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
