# SPDX-License-Identifier: MIT
"""Has the guest write its canary to a disk, where it displaces nothing."""

import mmap
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from keytrace.errors import GuestError
from keytrace.harness.machine.disk import Disk
from keytrace.harness.machine.guest import Guest
from keytrace.targets.sdk.platforms import CANARY_FILE

SECTOR = 512


async def plant_on_disk(guest: Guest, disk: Disk) -> int:
    """Into the last sector that is all zeros. Returns its number."""
    await guest.run("sync")
    with disk.file.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as contents:
        starts = reversed(range(0, len(contents), SECTOR))
        start = next((at for at in starts if contents[at : at + SECTOR] == bytes(SECTOR)), None)
    if start is None:
        raise GuestError(f"{disk.device} has no sector of zeros to put the canary in")
    await _write(guest, CANARY_FILE, disk.device, start // SECTOR)
    return start // SECTOR


@asynccontextmanager
async def marked_disk(guest: Guest, disk: Disk) -> AsyncIterator[None]:
    """One of the trial's disks, synced and held still, with the canary on it for the time."""
    sector = await plant_on_disk(guest, disk)
    async with guest.vm.paused():
        yield
    await _write(guest, "/dev/zero", disk.device, sector)


async def _write(guest: Guest, source: str, device: str, sector: int) -> None:
    options = f"bs={SECTOR} count=1 seek={sector} conv=sync,notrunc oflag=direct"
    await guest.run(f"dd if={source} of={device} {options}")
