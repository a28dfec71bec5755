# SPDX-License-Identifier: MIT
"""The guest's physical address space as a CPU sees it, over QEMU's qtest protocol.

No IOMMU stands in this path. It works the device's registers and checks what a transfer did, and
is never evidence of what a device can reach.
"""

from keytrace.errors import GuestError
from keytrace.harness.machine.qemu import Qemu

CONFIGURATION_ADDRESS, CONFIGURATION_DATA, CONFIGURATION_ENABLE = 0xCF8, 0xCFC, 1 << 31


class Bus:
    def __init__(self, qemu: Qemu) -> None:
        self._qemu = qemu
        self._reader, self._writer = qemu.lines["qtest"]

    async def _ask(self, verb: str, *arguments: int | str) -> str:
        self._writer.write(f"{verb} {' '.join(map(str, arguments))}\n".encode())
        reply = await self._qemu.watch("driving the DMA device", self._reader.readuntil())
        status, _, value = reply.decode().strip().partition(" ")
        if status != "OK":
            raise GuestError(f"QEMU refused the qtest command {verb}")
        return value

    async def configure(self, slot: int, function: int, offset: int, value: int) -> None:
        """Write a word of a PCI device's configuration space.

        The guest must be paused, as it shares these ports. The memory-mapped way is gone after S3.
        """
        guests_own = await self._ask("inl", CONFIGURATION_ADDRESS)
        ours = CONFIGURATION_ENABLE | slot << 11 | function << 8 | offset
        await self._ask("outl", CONFIGURATION_ADDRESS, ours)
        await self._ask("outl", CONFIGURATION_DATA, value)
        await self._ask("outl", CONFIGURATION_ADDRESS, guests_own)

    async def read_register(self, address: int) -> int:
        return int(await self._ask("readq", address), 16)

    async def write_register(self, address: int, value: int) -> None:
        await self._ask("writeq", address, value)

    async def peek(self, address: int, length: int) -> bytes:
        return bytes.fromhex((await self._ask("read", address, length)).removeprefix("0x"))

    async def poke(self, address: int, contents: bytes) -> None:
        await self._ask("write", address, len(contents), f"0x{contents.hex()}")
