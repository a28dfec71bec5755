# SPDX-License-Identifier: MIT
"""Boots a small capture system over a guest's RAM, and takes what is left with LiME."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from keytrace.errors import GuestError
from keytrace.harness.build.initramfs import ARCHIVE, System, build_part
from keytrace.harness.build.kernel import Kernel
from keytrace.harness.capture.record import CaptureRecord
from keytrace.harness.machine.guest import Guest, boot
from keytrace.targets.sdk.parts import AGENT, BUSYBOX
from keytrace.targets.support.lime import CAPTURE, SMALL_BOOT, lime_module

PAGE = 4096
LIME_HEADER_SIZE = 32


def capture_system(kernel: Kernel) -> System:
    """Each byte of it overwrites RAM twice, packed and unpacked, so it has only what it needs."""
    parts = (AGENT, BUSYBOX, lime_module(), CAPTURE)
    return System(kernel, tuple(build_part(kernel, part) / ARCHIVE for part in parts), {})


async def capture_to_disk(guest: Guest, disk: int) -> CaptureRecord:
    """Leaves the LiME image, and nothing after it, in `guest.disks[disk].file`."""
    text = await guest.run(f"capture --overwrite {guest.disks[disk].device}")
    record = CaptureRecord.parse(text.encode(), "the guest's reply")
    os.truncate(guest.disks[disk].file, record.size)
    return record


@asynccontextmanager
async def capture_after_reboot(
    guest: Guest, system: System
) -> AsyncIterator[tuple[Path, dict[str, int]]]:
    """The image, and how much of the paused guest's RAM is not in it.

    QEMU cannot change what a machine boots, so a second machine starts on a copy of the RAM.
    """
    size = guest.vm.hardware.memory_mib * 2**20
    async with guest.vm.copy_of_memory(0, size) as ram:
        # Without sharing, the file keeps RAM as it was before the boot.
        backend = f"memory-backend-file,id=ram,size={size},share=off,mem-path={ram.path}"
        options = ("-object", backend, "-machine", "memory-backend=ram")
        hardware = replace(guest.vm.hardware, cpus=1, options=options, kernel_arguments=SMALL_BOOT)
        async with boot(system, hardware, [size + 2**20]) as rebooted:
            record = await capture_to_disk(rebooted, 0)
            image = rebooted.disks[0].file
            kept = _unchanged_bytes(ram.path, image, record)
            yield image, {"ram_bytes": size, "overwritten_bytes": size - kept}


def _unchanged_bytes(ram: Path, image: Path, record: CaptureRecord) -> int:
    """Counted in whole pages."""
    if record.skipped:
        raise GuestError("LiME left out part of the guest's RAM")
    pages = 0
    with ram.open("rb") as before, image.open("rb") as after:
        for captured in record.ranges:
            before.seek(captured.address)
            after.seek(LIME_HEADER_SIZE, os.SEEK_CUR)
            whole, rest = divmod(captured.size, PAGE)
            pages += sum(before.read(PAGE) == after.read(PAGE) for _ in range(whole))
            after.seek(rest, os.SEEK_CUR)
    return pages * PAGE
