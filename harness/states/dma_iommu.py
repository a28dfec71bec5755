# SPDX-License-Identifier: MIT
"""The attempt of `dma-write`, against a strict IOMMU."""

from collections.abc import AsyncGenerator
from dataclasses import replace

from keytrace.harness.dma import canary
from keytrace.harness.dma.foothold import kernel_foothold, kernel_symbols
from keytrace.harness.dma.machine import CONFIGURATIONS
from keytrace.harness.dma.reach import survey
from keytrace.harness.dma.redirect import store_key_registers
from keytrace.harness.machine.evidence import Evidence
from keytrace.harness.machine.guest import Guest
from keytrace.targets.sdk import Trial

STRICT = CONFIGURATIONS["intel-strict"]
WRITE_FAULT = f"DMAR: .DMA Write.* device .00:{STRICT.address}. fault addr"

parts = (canary.MODULE,)
equip = STRICT.equip


async def experiment(guest: Guest, trial: Trial) -> AsyncGenerator[Evidence, None]:
    mappings = await canary.map_pages(guest)
    foothold = kernel_foothold(await kernel_symbols(guest))
    redirected = await store_key_registers(guest, trial, mappings.device, foothold)
    found = await survey(guest, mappings.device, trial.secrets)
    device_works = await mappings.device_works()
    await trial.work(guest)
    no_fault, _ = await guest.attempt(f"dmesg | grep -q '{WRITE_FAULT}'")

    # If one sample got through, any page might.
    reach = found.ram if found.read or redirected else mappings.canary.extent
    yield replace(
        await guest.collect("running", within=reach),
        medium="mapped-memory",
        measures={**found.measures, "bytes_in_reach": len(reach)},
        controls={
            "canary_transferred": device_works,
            "reads_refused": not found.read,
            "writes_refused": not redirected,
            "fault_logged": not no_fault,
        },
    )
