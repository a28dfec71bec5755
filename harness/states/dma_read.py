# SPDX-License-Identifier: MIT
"""A device that only reads, in a running system without an IOMMU."""

from collections.abc import AsyncGenerator

from keytrace.harness.dma.device import PAGE, attach
from keytrace.harness.dma.machine import CONFIGURATIONS
from keytrace.harness.dma.reach import SAMPLE_SIZE, collect_ram, survey
from keytrace.harness.machine.evidence import Evidence, Excerpts, Fragment
from keytrace.harness.machine.guest import Guest
from keytrace.targets.sdk import Trial

equip = CONFIGURATIONS["no-iommu"].equip


async def experiment(guest: Guest, trial: Trial) -> AsyncGenerator[Evidence, None]:
    device = await attach(guest)
    found = await survey(guest, device, trial.secrets)
    yield await collect_ram(guest, found, "running")

    for address in found.key_addresses[:1]:
        start = address - address % PAGE
        contents = await device.read(start, max(PAGE, address + SAMPLE_SIZE - start))
        page = Fragment(f"the page at {start:#x}, as the device read it", contents)
        yield Excerpts("key-page", "ram", [page], measures={"bytes_read": len(contents)})
