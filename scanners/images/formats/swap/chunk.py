# SPDX-License-Identifier: MIT
"""The unit of a compressed hibernation image: a u64 length, the data, and padding to a page.

Specified by `save_compressed_image` in kernel/power/swap.c.
"""

from collections.abc import Sequence

from keytrace.scanners.images.storage import Storage

PAGE_SIZES = (4096, 16384, 65536)
CHUNK_PAGES = 32
LENGTH_SIZE = 8
LZO_END = b"\x11\0\0"
MAP_GAPS = (0, *PAGE_SIZES)
"""How far a map page inside a chunk can move its end."""


def longest_chunk(page_size: int) -> int:
    """The kernel's `bytes_worst_compress`."""
    size = CHUNK_PAGES * page_size
    return size + size // 16 + 64 + 3 + 2


def pages_for(length: int, page_size: int) -> int:
    return -(-(LENGTH_SIZE + length) // page_size)


def compressed_data(chunk: bytearray | memoryview) -> memoryview:
    length = int.from_bytes(chunk[:LENGTH_SIZE], "little")
    return memoryview(chunk)[LENGTH_SIZE : LENGTH_SIZE + length]


def read_pages(area: Storage, pages: Sequence[int], page_size: int) -> bytearray:
    """Join swap pages that lie inside the area, with one read for each run of neighbours."""
    data = bytearray(len(pages) * page_size)
    first = 0
    for end in range(1, len(pages) + 1):
        if end == len(pages) or pages[end] != pages[end - 1] + 1:
            run = memoryview(data)[first * page_size : end * page_size]
            area.read_into(pages[first] * page_size, run)
            first = end
    return data
