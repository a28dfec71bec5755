# SPDX-License-Identifier: MIT
"""Pages that the kernel maps one by one: modules, and other large allocations."""

from contextlib import suppress

import numpy as np
from drgn import FaultError, Object
from drgn.helpers.linux.kallsyms import module_kallsyms
from drgn.helpers.linux.mm import for_each_vmap_area, phys_to_page
from drgn.helpers.linux.module import address_to_module

from keytrace.scanners.images.physical import PAGE_SIZE
from keytrace.scanners.owners.kernel import Kernel, Owners
from keytrace.scanners.owners.regions import within
from keytrace.scanners.owners.static import symbol_among, symbol_at


def vmalloc_areas(kernel: Kernel, addresses: list[int]) -> Owners:
    program = kernel.program
    starts = {address - address % PAGE_SIZE for address in addresses}
    wanted = {int(phys_to_page(program, start)): start for start in starts}
    for area in for_each_vmap_area(program):
        with suppress(FaultError):
            vm = area.vm.read_()
            if not vm or not vm.pages or vm.nr_pages > kernel.memory.pages:
                continue
            pages = np.frombuffer(program.read(vm.pages, 8 * int(vm.nr_pages)), "<u8").tolist()
            for page in wanted.keys() & pages:
                for address in within(addresses, wanted[page], PAGE_SIZE):
                    offset = pages.index(page) * PAGE_SIZE + address % PAGE_SIZE
                    yield address, _owner(kernel, vm, offset)


def _in_module(kernel: Kernel, address: int) -> str | None:
    """By the symbol table that the module has in memory, so that no .ko file is needed."""
    if "modules" not in kernel.program:
        return None
    if not (module := address_to_module(kernel.program, address)):
        return None
    owner = f"module {kernel.name(module.name)}"
    has_symbols = module.type_.type.has_member("kallsyms")
    if symbol := symbol_among(module_kallsyms(module) if has_symbols else (), address):
        name, _, offset = symbol.rpartition("+")
        return f"{owner}, symbol {kernel.names.show(name.encode())}+{offset}"
    return owner


def _owner(kernel: Kernel, vm: Object, offset: int) -> str:
    if in_module := _in_module(kernel, int(vm.addr) + offset):
        return in_module
    caller = symbol_at(kernel.program, int(vm.caller)) or _in_module(kernel, int(vm.caller))
    return f"vmalloc area+{offset:#x}" + (f", allocated by {caller}" if caller else "")
