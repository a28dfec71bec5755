# SPDX-License-Identifier: MIT
"""Tries a read and a write on each part of the kernel that would let a device take it over."""

import os
import re
from dataclasses import dataclass

from keytrace.errors import GuestError
from keytrace.harness.dma.canary import MODULE, Mappings
from keytrace.harness.dma.device import PAGE, Device
from keytrace.harness.dma.foothold import GATE_SIZE, kernel_foothold, kernel_symbols
from keytrace.harness.machine.guest import Guest

TOKEN_SIZE = 8
RESERVED_VECTOR = 31
# Linux reserves the first MiB, and leaves this part of it alone.
SPARE_LOW_RAM = 0x4000


@dataclass(frozen=True)
class Access:
    read: bool
    write: bool


async def try_kernel(guest: Guest, device: Device) -> dict[str, Access]:
    """Each place is a word that the guest never uses, and is put back afterwards."""
    symbols = await kernel_symbols(guest)
    foothold = kernel_foothold(symbols)
    module_text = guest.symbols.modules[MODULE.name].text
    padding = (module_text.stop | (PAGE - 1)) + 1 - TOKEN_SIZE
    places = {
        "kernel text": foothold.spare_text - foothold.base,
        "IDT": symbols["idt_table"] + GATE_SIZE * RESERVED_VECTOR - foothold.base,
        # The first entry maps user space, of which the kernel's own table has none.
        "page tables": symbols["init_top_pgt"] - foothold.base,
        "module text": await _translate(guest, padding),
    }
    return {name: await _try(device, address, address) for name, address in places.items()}


async def try_low_ram(device: Device) -> Access:
    """The first 16 MiB, which Linux's Intel driver keeps mapped for an ISA bridge."""
    return await _try(device, SPARE_LOW_RAM, SPARE_LOW_RAM)


async def try_unmapped_page(mappings: Mappings) -> Access:
    """The device uses a page, so that the IOMMU remembers it, and again once it is unmapped."""
    device, page = mappings.device, mappings.spare
    if not await page.takes_a_write(device):
        raise GuestError("the device could not write to a page that was mapped for it")
    async with mappings.spare_just_unmapped():
        return await _try(device, page.bus_address, page.physical_address)


async def _try(device: Device, bus_address: int, physical_address: int) -> Access:
    original = await device.bus.peek(physical_address, TOKEN_SIZE)
    planted, sent = _token(), _token()
    await device.bus.poke(physical_address, planted)
    read = await device.read(bus_address, TOKEN_SIZE) == planted
    await device.write(bus_address, sent)
    write = await device.bus.peek(physical_address, TOKEN_SIZE) == sent
    await device.bus.poke(physical_address, original)
    return Access(read, write)


def _token() -> bytes:
    """Its present bit is clear, so as a page table entry it maps nothing."""
    return b"\2" + os.urandom(TOKEN_SIZE - 1)


async def _translate(guest: Guest, address: int) -> int:
    answer = await guest.vm.qemu.ask_monitor(f"gva2gpa {address:#x}")
    if not (found := re.match(r"gpa: (0x[0-9a-f]+)", answer)):
        raise GuestError(f"the guest has nothing mapped at {address:#x}")
    return int(found[1], 16)
