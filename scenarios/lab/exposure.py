# SPDX-License-Identifier: MIT
"""The exposure map: in each configuration, what the device could do and what the audit said."""

import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, computed_field

from keytrace.audit import audit
from keytrace.audit.outcome import Audit, Status, worst
from keytrace.errors import GuestError
from keytrace.harness.build.initramfs import System
from keytrace.harness.dma import canary
from keytrace.harness.dma.exposure import Access, try_kernel, try_low_ram, try_unmapped_page
from keytrace.harness.dma.machine import Configuration
from keytrace.harness.inspect.settings_copy import copy_settings
from keytrace.harness.machine.guest import Guest
from keytrace.harness.machine.qemu import Hardware
from keytrace.scenarios.detectors import Plan
from keytrace.scenarios.run.programs import UsersWork
from keytrace.scenarios.run.rig import Rig
from keytrace.targets.sdk.target import Blueprint

BLUEPRINT = Blueprint("exposure", "a driver with pages for the device", [canary.MODULE])


class Exposure(BaseModel):
    configuration: str
    device: str
    """Its PCI address."""
    problem: str | None = None
    """Why nothing was measured."""
    kernel: dict[str, Access] = {}
    low_ram: Access | None = None
    unmapped_page: Access | None = None
    audit: Audit | None = None

    @property
    def outcome(self) -> str:
        if self.audit_agrees is False:
            return "unexpected"
        return "inconclusive" if self.problem else "as expected"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def audit_agrees(self) -> bool | None:
        if not self.audit or not self.low_ram or not self.unmapped_page:
            return None
        domains, regions = self.audit["device-domains"], self.audit["direct-regions"]
        # A direct region is for some devices only, and may happen to hold a part of the kernel.
        direct = regions.status if self.device in regions.found else "protected"
        whole_kernel = all(each.read and each.write for each in self.kernel.values())
        return (
            (domains.status == "exposed") == whole_kernel
            and worst([domains.status, direct]) == _status(*self.kernel.values(), self.low_ram)
            and self.audit["invalidation"].status == _status(self.unmapped_page)
        )


def _status(*accesses: Access) -> Status:
    return "exposed" if any(each.read or each.write for each in accesses) else "protected"


class ExposureMap(BaseModel):
    format_version: Literal[1] = 1
    qemu: str
    kernel: str
    configurations: list[Exposure]


async def audit_guest(guest: Guest) -> Audit:
    with tempfile.TemporaryDirectory() as root:
        await copy_settings(guest, Path(root))
        return audit(Path(root))


async def measure_exposure(configuration: Configuration, system: System) -> Exposure:
    # With a second CPU, the timer that flushes a lazy IOMMU could not be held back.
    hardware = replace(configuration.equip(Hardware()), cpus=1)
    row = Exposure(configuration=configuration.name, device=f"0000:00:{configuration.address}")
    try:
        with ExitStack() as stack:
            rig = Rig(Plan(BLUEPRINT, UsersWork(), system, hardware), stack)
            async with rig.running():
                return row.model_copy(update=await _measure(rig.guest))
    except GuestError as failure:
        return row.model_copy(update={"problem": str(failure)})


async def _measure(guest: Guest) -> dict[str, object]:
    mappings = await canary.map_pages(guest)
    measured: dict[str, object] = {
        "kernel": await try_kernel(guest, mappings.device),
        "low_ram": await try_low_ram(mappings.device),
        "unmapped_page": await try_unmapped_page(mappings),
    }
    if not await mappings.device_works():
        raise GuestError("the device could not use the canary page")
    return measured | {"audit": await audit_guest(guest)}
