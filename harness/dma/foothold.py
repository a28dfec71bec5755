# SPDX-License-Identifier: MIT
"""Where the write test puts its code, in a kernel or a hypervisor, and how it has that code run."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass

from keytrace.errors import GuestError
from keytrace.harness.code.symbols import KERNEL_TEXT
from keytrace.harness.machine.guest import Guest
from keytrace.targets.sdk.platforms import Hypervisor

SPARE_TEXT_SIZE = 2048
# `eddbuf` in Documentation/arch/x86/zero-page.rst, which a kernel without EDD never uses.
SPARE_DATA_OFFSET = 0xD00
TIMER_VECTOR, TIMER_HANDLER = 0xEC, "asm_sysvec_apic_timer_interrupt"
KERNEL_SYMBOLS = ("_etext", "boot_params", "idt_table", "init_top_pgt", TIMER_HANDLER)
GATE_SIZE, KERNEL_CS, INTERRUPT_GATE = 16, 0x10, 0x8E00
CALL = struct.Struct("<Bi")


@dataclass(frozen=True)
class Foothold:
    """Addresses are virtual, and `base` more than the physical ones."""

    base: int
    spare_text: int
    spare_data: int
    handler: int
    """Code that runs all the time."""
    hook: int
    """Holds `original`, which leads to the handler. `redirected` leads to the spare text."""
    original: bytes
    redirected: bytes


async def kernel_symbols(guest: Guest) -> dict[str, int]:
    """At least KERNEL_SYMBOLS, each with those just before it."""
    system_map = guest.vm.system.kernel.folder / "System.map"
    if system_map.is_file():
        listing = system_map.read_text()
    else:
        listing = await guest.run(f"grep -B 8 -E ' ({'|'.join(KERNEL_SYMBOLS)})$' /proc/kallsyms")
    rows = (line.split() for line in listing.splitlines())
    symbols = {row[2]: int(row[0], 16) for row in rows if len(row) == 3}
    if missing := [name for name in KERNEL_SYMBOLS if name not in symbols]:
        raise GuestError(f"the write test needs the symbol {missing[0]}, which this kernel lacks")
    return symbols


def kernel_foothold(symbols: Mapping[str, int]) -> Foothold:
    """The timer's interrupt gate, in a kernel that is neither relocated nor randomised."""
    # The end of the text is padding, up to a 2 MiB boundary.
    spare_text, handler = symbols["_etext"] - SPARE_TEXT_SIZE, symbols[TIMER_HANDLER]
    if any(spare_text <= each < symbols["_etext"] for each in symbols.values()):
        raise GuestError("this kernel's text has no padding for the write test to use")
    return Foothold(
        KERNEL_TEXT.start,
        spare_text,
        symbols["boot_params"] + SPARE_DATA_OFFSET,
        handler,
        symbols["idt_table"] + GATE_SIZE * TIMER_VECTOR,
        _gate_to(handler),
        _gate_to(spare_text),
    )


def hypervisor_foothold(guest: Guest, hypervisor: Hypervisor) -> Foothold:
    """The call that follows each exit from the guest."""
    functions = guest.symbols.functions
    entry = next(each.address for each in functions if each.name == hypervisor.exit_handler)
    instructions = (each for function in functions for each in function.instructions)
    hook = next(i.ip for i in instructions if i.is_call_near and i.near_branch_target == entry)
    spare_text = hypervisor.spare_page
    original, redirected = (CALL.pack(0xE8, to - hook - CALL.size) for to in (entry, spare_text))
    return Foothold(0, spare_text, spare_text + SPARE_TEXT_SIZE, entry, hook, original, redirected)


def _gate_to(handler: int) -> bytes:
    """The first half of a gate. The second is the same for all of the kernel's text."""
    return struct.pack("<4H", handler & 0xFFFF, KERNEL_CS, INTERRUPT_GATE, handler >> 16 & 0xFFFF)
