# SPDX-License-Identifier: MIT
"""The host's side of dma_canary.c: pages that the guest has mapped for the device."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from keytrace.harness.dma.device import PAGE, POLL_SECONDS, Device, Mailbox, attach
from keytrace.harness.machine.guest import Guest
from keytrace.targets.sdk import Module
from keytrace.targets.sdk.platforms import CANARY_FILE

MODULE = Module("dma_canary", (Path(__file__).parent,))
FOLDER = f"/sys/bus/pci/drivers/{MODULE.name}/0000:*"
# The canary is in the first half of its page, and the mailbox is the second.
HALF = PAGE // 2


@dataclass(frozen=True)
class MappedPage:
    bus_address: int
    physical_address: int

    @property
    def extent(self) -> range:
        return range(self.physical_address, self.physical_address + PAGE)

    async def takes_a_write(self, device: Device) -> bool:
        """Tried in a part of the page that nothing else uses."""
        offset, token = HALF - 16, os.urandom(16)
        await device.write(self.bus_address + offset, token)
        return await device.bus.peek(self.physical_address + offset, len(token)) == token


@dataclass(frozen=True)
class Mappings:
    guest: Guest
    device: Device
    canary: MappedPage
    spare: MappedPage

    async def device_works(self) -> bool:
        """The control for every refusal, which a dead device would otherwise seem to meet."""
        contents = await self.device.read(self.canary.bus_address, 64)
        return self.guest.canary in contents and await self.canary.takes_a_write(self.device)

    @asynccontextmanager
    async def spare_just_unmapped(self) -> AsyncIterator[None]:
        """Hold a guest with one CPU at the instant after it has unmapped the spare page."""
        qemu, bus, waiting = self.guest.vm.qemu, self.device.bus, self.spare.extent[-1]

        async def unmapped() -> None:
            while await bus.peek(waiting, 1) == b"\0":
                await asyncio.sleep(POLL_SECONDS)

        self.guest.agent.send(f"cd {FOLDER} && echo > unmap")
        await qemu.watch("unmapping a page", unmapped())
        yield
        await bus.poke(waiting, b"\0")
        await self.guest.agent.reply("unmapping a page")


async def map_pages(guest: Guest) -> Mappings:
    await guest.load_module(MODULE.name)
    listing = await guest.run(f"cd {FOLDER} && cat {CANARY_FILE} > canary && cat pages")
    canary, spare = (
        MappedPage(*(int(word, 16) for word in line.split())) for line in listing.splitlines()
    )
    mailbox = Mailbox(canary.bus_address + HALF, canary.physical_address + HALF)
    return Mappings(guest, await attach(guest, mailbox), canary, spare)
