# SPDX-License-Identifier: MIT
"""Chooses between KVM and emulation."""

import asyncio
import logging
import os
from pathlib import Path

from keytrace.errors import GuestError
from keytrace.harness.build.cache import cached
from keytrace.harness.build.initramfs import System
from keytrace.harness.machine.guest import boot
from keytrace.harness.machine.qemu import Accelerator, Hardware, qemu_version

log = logging.getLogger(__name__)

PROBE_SECONDS = 5


def choose_accelerator(system: System) -> Accelerator:
    """/dev/kvm can open and still not run a guest, as when nested, so only a real boot counts."""
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "tcg"

    hardware = Hardware("kvm", timeout=PROBE_SECONDS).booting(system.kernel)
    # A user's kernel that does not boot says nothing of KVM, so each has its own answer.
    boot_id = Path("/proc/sys/kernel/random/boot_id")
    inputs: list[str | Path] = [boot_id, qemu_version(), system.kernel.image]

    async def try_kvm() -> None:
        async with boot(system, hardware) as guest:
            await guest.run("true")

    def probe(output: Path, scratch: Path) -> None:
        try:
            asyncio.run(try_kvm())
        except GuestError as failure:
            log.info("KVM does not work here, so guests are emulated: %s", failure)
        else:
            (output / "works").touch()

    answer = cached("kvm-probe", inputs, probe)
    return "kvm" if (answer / "works").exists() else "tcg"
