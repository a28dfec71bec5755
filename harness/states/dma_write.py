# SPDX-License-Identifier: MIT
"""A device that also writes, where Linux has no IOMMU: while running, and when woken from S3."""

from collections.abc import AsyncGenerator
from dataclasses import replace

from keytrace.errors import GuestError
from keytrace.harness.dma.device import Device, attach
from keytrace.harness.dma.layout import Layout, hypervisor_layout, kernel_layout, kernel_symbols
from keytrace.harness.dma.machine import CONFIGURATIONS
from keytrace.harness.dma.reach import collect_ram, survey
from keytrace.harness.dma.redirect import store_key_registers
from keytrace.harness.machine.evidence import Evidence
from keytrace.harness.machine.guest import Guest
from keytrace.harness.machine.sleep import suspended
from keytrace.targets.sdk.target import Trial

equip = CONFIGURATIONS["no-iommu"].equip


async def experiment(guest: Guest, trial: Trial) -> AsyncGenerator[Evidence, None]:
    device, kernel = await attach(guest), kernel_layout(await kernel_symbols(guest))
    yield await _attempt(guest, trial, device, kernel, "running")
    async with suspended(guest):
        pass
    await device.enable()
    yield replace(await _attempt(guest, trial, device, kernel, "woken"), powered_down=True)

    await trial.enter_again(guest)
    await trial.work(guest)


async def _attempt(
    guest: Guest, trial: Trial, device: Device, kernel: Layout, checkpoint: str
) -> Evidence:
    if not await store_key_registers(guest, trial, device, kernel):
        raise GuestError("the device's writes to Linux did not arrive")
    measures = {}
    if hypervisor := guest.hardware.platform.hypervisor:
        layout = hypervisor_layout(guest, hypervisor)
        arrived = await store_key_registers(guest, trial, device, layout)
        measures["hypervisor_writes_refused"] = int(not arrived)
    evidence = await collect_ram(guest, await survey(guest, device, trial.secrets), checkpoint)
    return replace(evidence, measures={**evidence.measures, **measures})
