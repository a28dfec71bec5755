# SPDX-License-Identifier: MIT
"""Drives QEMU's `edu` device, which copies between the bus and a buffer of its own.

Specified in QEMU's docs/specs/edu. A copy takes 100 ms of the guest's time, so none ends while the
guest is paused or asleep. One that the IOMMU refuses ends like any other, and reads zeros.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from keytrace.errors import GuestError
from keytrace.harness.dma.bus import Bus
from keytrace.harness.dma.machine import DEVICE, MAILBOX
from keytrace.harness.machine.guest import Guest

PAGE = 4096
SOURCE, DESTINATION, COUNT, COMMAND = 0x80, 0x88, 0x90, 0x98
RUN, TO_BUS = 1, 2
BUFFER = 0x40000
# Some releases of QEMU abort on a copy that includes the last byte of the 4 KiB buffer.
LONGEST_COPY = 2048

PCI_COMMAND, MEMORY_SPACE, BUS_MASTER = 0x04, 2, 4
FIRST_BAR, REGISTERS_BAR, SHARED_MEMORY_BAR = 0x10, 0, 2
POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Mailbox:
    """Memory that both we and the device can reach, since only DMA fills or empties its buffer."""

    bus_address: int
    physical_address: int


@dataclass(frozen=True)
class Window:
    """Where one of a PCI function's base address registers puts it."""

    slot: int
    function: int
    bar: int
    address: int


class Device:
    def __init__(self, guest: Guest, registers: Window, memory: Window, mailbox: Mailbox) -> None:
        self._guest, self._registers, self._mailbox = guest, registers.address, mailbox
        self._commands = {memory: MEMORY_SPACE, registers: MEMORY_SPACE | BUS_MASTER}
        self.bus = Bus(guest.vm.qemu)

    async def enable(self) -> None:
        """No driver is asked. Do it again after a sleep, from which Linux need not have woken."""
        async with self._guest.vm.paused():
            for window, command in self._commands.items():
                bar = FIRST_BAR + 4 * window.bar
                high, low = divmod(window.address, 2**32)
                for offset, value in {bar: low, bar + 4: high, PCI_COMMAND: command}.items():
                    await self.bus.configure(window.slot, window.function, offset, value)

    async def read(self, address: int, length: int) -> bytes:
        pieces = [
            await self.gather([start], min(LONGEST_COPY, address + length - start))
            for start in range(address, address + length, LONGEST_COPY)
        ]
        return b"".join(piece for (piece,) in pieces)

    async def gather(self, addresses: Sequence[int], length: int) -> list[bytes]:
        """Read as much at each address, and empty the buffer only once."""
        total = len(addresses) * length
        assert total <= LONGEST_COPY
        offsets = range(0, total, length)
        for address, offset in zip(addresses, offsets, strict=True):
            await self._copy(address, BUFFER + offset, length, RUN)
        await self._copy(BUFFER, self._mailbox.bus_address, total, RUN | TO_BUS)
        contents = await self.bus.peek(self._mailbox.physical_address, total)
        await self._clear_mailbox(total)
        return [contents[offset : offset + length] for offset in offsets]

    async def write(self, address: int, contents: bytes) -> None:
        assert len(contents) <= LONGEST_COPY
        await self.bus.poke(self._mailbox.physical_address, contents)
        await self._copy(self._mailbox.bus_address, BUFFER, len(contents), RUN)
        await self._clear_mailbox(len(contents))
        await self._copy(BUFFER, address, len(contents), RUN | TO_BUS)

    async def _clear_mailbox(self, length: int) -> None:
        await self.bus.poke(self._mailbox.physical_address, bytes(length))

    async def _copy(self, source: int, destination: int, length: int, command: int) -> None:
        async def finished() -> None:
            while await self.bus.read_register(self._registers + COMMAND) & RUN:
                await asyncio.sleep(POLL_SECONDS)

        values = {SOURCE: source, DESTINATION: destination, COUNT: length, COMMAND: command}
        for register, value in values.items():
            await self.bus.write_register(self._registers + register, value)
        await self._guest.vm.qemu.watch("awaiting a DMA transfer", finished())


async def attach(guest: Guest, mailbox: Mailbox | None = None) -> Device:
    """Find the device, and make it a bus master.

    The default mailbox is the memory of a second PCI device, so that no transfer crosses RAM on
    its way to or from us. An IOMMU that translates cuts the device off from it.
    """
    (bus,) = await guest.vm.qemu.command("query-pci")
    own_memory = _find(bus["devices"], MAILBOX, SHARED_MEMORY_BAR)
    registers = _find(bus["devices"], DEVICE, REGISTERS_BAR)
    mailbox = mailbox or Mailbox(own_memory.address, own_memory.address)
    device = Device(guest, registers, own_memory, mailbox)
    await device.enable()
    return device


def _find(devices: Sequence[Any], name: str, bar: int) -> Window:
    for device in devices:
        addresses = {region["bar"]: int(region["address"]) for region in device["regions"]}
        if device["qdev_id"] == name and addresses[bar] > 0:
            return Window(device["slot"], device["function"], bar, addresses[bar])
    raise GuestError(f"the guest has not given the {name} an address")
