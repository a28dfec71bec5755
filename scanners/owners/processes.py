# SPDX-License-Identifier: MIT
"""Pages that a process maps. drgn translates one way only, so its page tables are walked here."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from drgn import FaultError
from drgn.helpers.linux.mm import virt_to_phys, vma_find, vma_name

from keytrace.scanners.images.physical import PAGE_SIZE, Unreadable
from keytrace.scanners.owners.kernel import Kernel, Owners
from keytrace.scanners.owners.regions import within

_PRESENT, _HUGE, _PROT_NONE = 1 << 0, 1 << 7, 1 << 8
_ADDRESS_BITS = 0x000F_FFFF_FFFF_F000
_ENTRIES = 512


def process_mappings(kernel: Kernel, addresses: list[int]) -> Owners:
    """A page that several processes share goes to the one with the lowest PID."""
    tables, seen = _PageTables(kernel, addresses), {0}
    for task in sorted(kernel.tasks, key=lambda task: int(task.pid)):
        with suppress(FaultError):
            mm = task.mm.read_()
            if int(mm) in seen:
                continue
            seen.add(int(mm))
            for address, virtual in tables.user_addresses(int(virt_to_phys(mm.pgd))):
                if vma := vma_find(mm, virtual):
                    mapping = kernel.names.show(vma_name(vma)) or "anonymous memory"
                    process = kernel.task_name(task.group_leader)
                    yield address, f"process {process}, {mapping} at {virtual:#x}"


class _PageTables:
    def __init__(self, kernel: Kernel, addresses: list[int]) -> None:
        self._memory, self._addresses = kernel.memory, addresses
        self._sorted = np.array(addresses, np.uint64)
        self._levels = 5 if kernel.info.number("pgtable_l5_enabled") else 4
        self._address_bits = np.uint64(_ADDRESS_BITS & ~kernel.info.number("sme_mask"))

    def user_addresses(self, root: int) -> Iterator[tuple[int, int]]:
        """Each physical address in question that these tables map, with its virtual address."""
        return self._walk(root, self._levels - 1, 0, _ENTRIES // 2)

    def _walk(self, table: int, level: int, base: int, count: int) -> Iterator[tuple[int, int]]:
        try:
            entries = np.frombuffer(self._memory.read(table, 8 * count), "<u8")
        except Unreadable:
            return
        size = PAGE_SIZE * _ENTRIES**level
        present = (entries & _PRESENT) != 0
        # Against L1TF, Linux inverts the address of a page that mprotect has made inaccessible.
        targets = np.where(present, entries, ~entries) & self._address_bits
        mapped = (entries & (_PRESENT | _PROT_NONE)) != 0
        leaves = mapped & ((entries & _HUGE) != 0) if level else mapped

        starts = targets & ~np.uint64(size - 1)
        hits = self._sorted.searchsorted(starts) < self._sorted.searchsorted(starts + size)
        for index in np.flatnonzero(leaves & hits).tolist():
            for address in within(self._addresses, int(starts[index]), size):
                yield address, base + index * size + address % size
        for index in np.flatnonzero(present & ~leaves).tolist():
            yield from self._walk(int(targets[index]), level - 1, base + index * size, _ENTRIES)
