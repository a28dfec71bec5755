# SPDX-License-Identifier: MIT
"""Has the guest write its canary to a disk, where it displaces nothing."""

import mmap
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from keytrace.errors import GuestError
from keytrace.harness.machine.guest import CANARY_FILE, Guest

SECTOR = 512


async def plant_on_disk(guest: Guest, device: str, disk: Path) -> int:
    """Into the last sector that is all zeros. Returns its number."""
    await guest.run("sync")
    with disk.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as contents:
        starts = reversed(range(0, len(contents), SECTOR))
        start = next((at for at in starts if contents[at : at + SECTOR] == bytes(SECTOR)), None)
    if start is None:
        raise GuestError(f"{device} has no sector of zeros to put the canary in")
    await _write(guest, CANARY_FILE, device, start // SECTOR)
    return start // SECTOR


@asynccontextmanager
async def marked_disk(guest: Guest, index: int) -> AsyncIterator[Path]:
    """One of the trial's disks, synced and held still, with the canary on it for the time."""
    device, disk = guest.disk_device(index), guest.disk_file(index)
    sector = await plant_on_disk(guest, device, disk)
    async with guest.paused():
        yield disk
    await _write(guest, "/dev/zero", device, sector)


async def _write(guest: Guest, source: str, device: str, sector: int) -> None:
    options = f"bs={SECTOR} count=1 seek={sector} conv=sync,notrunc oflag=direct"
    await guest.run(f"dd if={source} of={device} {options}")
