# SPDX-License-Identifier: MIT
"""What the page allocator knows: which pages are free, and a little about the rest."""

from collections.abc import Iterator
from contextlib import suppress

from drgn import FaultError, Object
from drgn.helpers import ValidationError
from drgn.helpers.linux.cpumask import for_each_online_cpu
from drgn.helpers.linux.list import validate_list_for_each_entry
from drgn.helpers.linux.mm import PageReserved, compound_head, page_to_phys, phys_to_page
from drgn.helpers.linux.mmzone import for_each_online_pgdat
from drgn.helpers.linux.percpu import per_cpu_ptr

from keytrace.scanners.images.physical import PAGE_SIZE
from keytrace.scanners.owners.kernel import Kernel, Owners
from keytrace.scanners.owners.regions import within

FREE = "free page"

# A CPU has a list for each migration type in each order up to 3, and then some for huge pages.
_LISTS_PER_ORDER, _COSTLY_ORDER, _HUGE_ORDER = 3, 3, 9
_MAPPING_ANON = 1


def free_pages(kernel: Kernel, addresses: list[int]) -> Owners:
    """A count of zero is not enough: all but the first page of a large allocation have that."""
    unsettled = []
    for address in addresses:
        with suppress(FaultError):
            if _is_in_buddy_block(kernel, address):
                yield address, FREE
            elif not phys_to_page(kernel.program, address)._refcount.counter:
                unsettled.append(address)
    for page, order in _per_cpu_free_blocks(kernel) if unsettled else ():
        for address in within(unsettled, int(page_to_phys(page)), PAGE_SIZE << order):
            yield address, FREE


def _is_in_buddy_block(kernel: Kernel, address: int) -> bool:
    """Only the first page of a free block is marked, with the block's order."""
    buddy = int(kernel.info.get("NUMBER(PAGE_BUDDY_MAPCOUNT_VALUE)"))
    for order in range(int(kernel.info.get("LENGTH(zone.free_area)"))):
        page = phys_to_page(kernel.program, address - address % (PAGE_SIZE << order))
        if page._mapcount.counter == buddy and page.private >= order:
            return True
    return False


def _per_cpu_free_blocks(kernel: Kernel) -> Iterator[tuple[Object, int]]:
    """The pages that were freed last wait here, and nothing in them says so."""
    program, damage = kernel.program, None
    zones = (zone for node in for_each_online_pgdat(program) for zone in node.node_zones)
    for zone in (zone for zone in zones if zone.present_pages):
        for cpu in for_each_online_cpu(program):
            for index, head in enumerate(per_cpu_ptr(zone.per_cpu_pageset, cpu).lists):
                order = index // _LISTS_PER_ORDER
                order = order if order <= _COSTLY_ORDER else _HUGE_ORDER
                try:
                    pages = validate_list_for_each_entry("struct page", head.address_of_(), "lru")
                    yield from ((page, order) for page in pages)
                except (ValidationError, FaultError) as error:
                    # These lists change all through a live capture. The others may be whole.
                    damage = error
    if damage:
        raise damage


def other_pages(kernel: Kernel, addresses: list[int]) -> Owners:
    for address in addresses:
        with suppress(FaultError):
            head = compound_head(phys_to_page(kernel.program, address))
            if PageReserved(head):
                yield address, "reserved page"
            elif head._refcount.counter and int(head.mapping) & _MAPPING_ANON:
                yield address, "anonymous page that no process maps"
            else:
                yield address, "kernel page"
