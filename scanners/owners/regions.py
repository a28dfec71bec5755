# SPDX-License-Identifier: MIT
"""Which of the physical addresses in question lie in a region of memory."""

from bisect import bisect_left
from collections.abc import Iterator

from drgn import Program
from drgn.helpers.linux.mm import follow_phys

from keytrace.scanners.images.physical import PAGE_SIZE


def within(addresses: list[int], start: int, size: int) -> list[int]:
    """`addresses` is sorted."""
    return addresses[bisect_left(addresses, start) : bisect_left(addresses, start + size)]


def within_virtual(
    program: Program, addresses: list[int], start: int, size: int
) -> Iterator[tuple[int, int]]:
    """Each address in this range of the kernel's virtual memory, with its offset in the range."""
    init_mm = program["init_mm"].address_of_()
    offset = 0
    while offset < size:
        physical = int(follow_phys(init_mm, start + offset))
        length = min(size - offset, PAGE_SIZE - physical % PAGE_SIZE)
        for address in within(addresses, physical, length):
            yield address, offset + address - physical
        offset += length
