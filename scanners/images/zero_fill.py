# SPDX-License-Identifier: MIT
"""Telling the zeros that LiME makes up from those of idle RAM.

Unless it runs with `timeout=0`, LiME gives up on a range after one slow page, and writes zeros in
place of the rest (write_range in its main.c). The file has no mark of that. But the kernel that was
captured has a `struct page` for each page, and knows whether those zeros should be data.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.physical import PAGE_SIZE, PhysicalMemory, Unreadable

if TYPE_CHECKING:
    from keytrace.scanners.images.vmcoreinfo import Vmcoreinfo

SHORTEST_TAIL = 1 << 20
"""Linux keeps its first tables at the top of RAM, which leaves only a few pages of zeros there."""

_SECTION_SIZE, _SECTION_FLAGS = 128 << 20, 0x3F
_MOST_KERNELS = 16


def filled_tails(ranges: Sequence[Extent]) -> list[range]:
    """The addresses of the zeros at the ends of ranges that cannot be shown to be idle RAM."""
    tails = [tail for tail in map(_zero_tail, ranges) if len(tail) >= SHORTEST_TAIL]
    if not tails:
        return []
    if (used := _in_use(ranges, tails)) is not None:
        return used
    # With no kernel to ask, only a range that never began to hold data is believed.
    starts = {extent.address for extent in ranges}
    return [tail for tail in tails if tail.start not in starts]


def _zero_tail(extent: Extent) -> range:
    end = extent.size
    while end:
        start = max(0, end - SHORTEST_TAIL)
        block = extent.read(start, end - start)
        if block != bytes(len(block)):
            end = start + len(block.rstrip(b"\0"))
            break
        end = start
    return range(extent.address + end + -end % PAGE_SIZE, extent.address + extent.size)


def _in_use(ranges: Sequence[Extent], tails: list[range]) -> list[range] | None:
    """The tails that a kernel in the image holds data in. None if there is none to ask."""
    # Only an image with such a tail pays for importing drgn.
    from keytrace.scanners.images.vmcoreinfo import vmcoreinfos_in

    memory = PhysicalMemory(ranges)

    def read_outside_tails(address: int, size: int) -> bytes:
        if any(tail.start < address + size and address < tail.stop for tail in tails):
            raise Unreadable
        return memory.read(address, size)

    answers = []
    for info in vmcoreinfos_in(memory)[:_MOST_KERNELS]:
        # drgn rejects a VMCOREINFO that is incomplete, or of an earlier boot, in many ways.
        with suppress(Exception):
            read = info.program(read_outside_tails).read
            # Tables that were overwritten or never captured list no RAM at all.
            if _page_array(info, read, 0):
                answers.append([tail for tail in tails if _holds_data(info, read, tail)])
    return [tail for tail in tails if any(tail in each for each in answers)] if answers else None


def _holds_data(info: "Vmcoreinfo", read: Callable[[int, int], bytes], tail: range) -> bool:
    """Whether any of these pages belongs to a process, a file or a slab cache."""
    size = int(info.get("SIZE(page)"))
    per_section = _SECTION_SIZE // PAGE_SIZE
    frames = range(-(-tail.start // PAGE_SIZE), tail.stop // PAGE_SIZE)
    for section in range(frames.start // per_section, -(-frames.stop // per_section)):
        if not (pages := _page_array(info, read, section)):
            continue
        first = max(frames.start, section * per_section)
        count = min(frames.stop, (section + 1) * per_section) - first
        words = np.frombuffer(read(pages + first * size, count * size), "<i4").reshape(count, -1)
        flags, types = (
            words[:, int(info.get(f"OFFSET(page.{field})")) // 4]
            for field in ("flags", "_mapcount")
        )
        in_use = flags >> int(info.get("NUMBER(PG_lru)")) & 1
        # Linux 6.10 moved the mark of a slab from the flags to the page's type.
        if bit := info.number("PG_slab"):
            in_use |= flags >> bit & 1
        elif slab := info.number("PAGE_SLAB_MAPCOUNT_VALUE"):
            in_use |= types == slab
        if in_use.any():
            return True
    return False


def _page_array(info: "Vmcoreinfo", read: Callable[[int, int], bytes], section: int) -> int:
    """Where the `struct page` of frame 0 would be, by this section. 0 if the kernel has none."""

    def pointer(address: int) -> int:
        return int.from_bytes(read(address, 8), "little")

    size = int(info.get("SIZE(mem_section)"))
    root, index = divmod(section, PAGE_SIZE // size)
    if not (sections := pointer(int(info.get("SYMBOL(mem_section)"), 16) + 8 * root)):
        return 0
    field = int(info.get("OFFSET(mem_section.section_mem_map)"))
    return pointer(sections + index * size + field) & ~_SECTION_FLAGS
