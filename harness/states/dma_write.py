# SPDX-License-Identifier: MIT
"""A device that also writes, where Linux has no IOMMU: while running, and when woken from S3."""

from collections.abc import AsyncGenerator
from dataclasses import replace

from keytrace.errors import GuestError
from keytrace.harness.dma.device import Device, attach
from keytrace.harness.dma.foothold import (
    Foothold,
    hypervisor_foothold,
    kernel_foothold,
    kernel_symbols,
)
from keytrace.harness.dma.machine import CONFIGURATIONS
from keytrace.harness.dma.reach import collect_ram, survey
from keytrace.harness.dma.redirect import store_key_registers
from keytrace.harness.machine.evidence import Evidence, RamDump
from keytrace.harness.machine.guest import Guest
from keytrace.harness.machine.sleep import suspended
from keytrace.targets.sdk import Trial

equip = CONFIGURATIONS["no-iommu"].equip


async def experiment(guest: Guest, trial: Trial) -> AsyncGenerator[Evidence, None]:
    device, kernel = await attach(guest), kernel_foothold(await kernel_symbols(guest))
    yield await _attempt(guest, trial, device, kernel, "running")
    async with suspended(guest):
        pass
    await device.enable()
    yield replace(await _attempt(guest, trial, device, kernel, "woken"), powered_down=True)

    await trial.enter_again(guest)
    await trial.work(guest)


async def _attempt(
    guest: Guest, trial: Trial, device: Device, kernel: Foothold, checkpoint: str
) -> RamDump:
    if not await store_key_registers(guest, trial, device, kernel):
        raise GuestError("the device's writes to Linux did not arrive")
    measures = {}
    if hypervisor := guest.vm.hardware.platform.hypervisor:
        foothold = hypervisor_foothold(guest, hypervisor)
        arrived = await store_key_registers(guest, trial, device, foothold)
        measures["hypervisor_writes_refused"] = int(not arrived)
    evidence = await collect_ram(guest, await survey(guest, device, trial.secrets), checkpoint)
    return replace(evidence, measures={**evidence.measures, **measures})
