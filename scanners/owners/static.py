# SPDX-License-Identifier: MIT
"""The variables and code of the kernel itself."""

from collections.abc import Iterable
from functools import cache

from drgn import Program, Symbol
from drgn.helpers.linux.cpumask import for_each_possible_cpu
from drgn.helpers.linux.mm import PageReserved, phys_to_page

from keytrace.scanners.images.vmcoreinfo import KERNEL_MAP
from keytrace.scanners.owners.kernel import Kernel, Owners
from keytrace.scanners.owners.regions import within, within_virtual


def symbol_at(program: Program, address: int) -> str | None:
    return symbol_among(program.symbols(address), address)


def symbol_among(symbols: Iterable[Symbol], address: int) -> str | None:
    holding = (each for each in symbols if 0 <= address - each.address < each.size)
    return next((f"{each.name}+{address - each.address:#x}" for each in holding), None)


def kernel_symbols(kernel: Kernel, addresses: list[int]) -> Owners:
    program = kernel.program
    start, end = (program.symbol(name).address for name in ("_text", "_end"))
    shift = KERNEL_MAP - kernel.info.number("phys_base")
    for address in within(addresses, start - shift, end - start):
        # The init sections and the gaps between sections are given to the allocator after boot.
        if PageReserved(phys_to_page(program, address)):
            symbol = symbol_at(program, address + shift)
            yield address, f"kernel symbol {symbol}" if symbol else "kernel image"


def per_cpu_symbols(kernel: Kernel, addresses: list[int]) -> Owners:
    """Among them are the stacks for interrupts and NMIs."""
    program = kernel.program
    if "__per_cpu_offset" not in program:
        return
    start, end = (program.symbol(f"__per_cpu_{edge}").address for edge in ("start", "end"))
    # Before Linux 6.15 their addresses count from zero, and KASLR does not move them.
    base = start if start >= program.symbol("_text").address else 0
    symbols = cache(lambda: [each for each in program.symbols() if start <= each.address < end])
    for cpu in for_each_possible_cpu(program):
        copy = int(program["__per_cpu_offset"][cpu] + base)
        for address, offset in within_virtual(program, addresses, copy, end - start):
            symbol = symbol_among(symbols(), start + offset)
            what = f"kernel symbol {symbol}" if symbol else "per-CPU data"
            yield address, f"{what} of CPU {cpu}"
