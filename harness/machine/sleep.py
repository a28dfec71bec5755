# SPDX-License-Identifier: MIT
"""Takes a guest into S3 or S4 and back, on QEMU's word and not only the guest's."""

import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from keytrace.errors import GuestError
from keytrace.harness.machine.guest import Guest
from keytrace.targets.sdk.trial import StackedSwap

# On a q35 machine the firmware does not map the ACPI ports again on waking, and without them the
# guest can neither sleep a second time nor power off. These are the ICH9's PMBASE and ACPI_CNTL.
RESTORE_ACPI_PORTS = (
    r"printf '\001\006\000\000\200' | "
    "dd of=/sys/bus/pci/devices/0000:00:1f.0/config bs=1 seek=64 conv=notrunc"
)


async def enable_swap(guest: Guest, device: str | None = None) -> None:
    device = shlex.quote(device or guest.swap.device)
    await guest.run(f"mkswap {device} && swapon {device}")
    guest.swap.has_held_swap = True


@asynccontextmanager
async def suspended(guest: Guest) -> AsyncIterator[None]:
    async def wake() -> None:
        await _finish(guest, "waking")
        await guest.run(RESTORE_ACPI_PORTS)

    await _enter(guest, "mem", event="SUSPEND", status="suspended")
    yield
    await guest.vm.qemu.command("system_wakeup")
    await guest.come_up(wake)


@asynccontextmanager
async def hibernated(guest: Guest, stacked: StackedSwap | None = None) -> AsyncIterator[None]:
    """The guest needs swap. It resumes in a new QEMU, so only its disks carry over."""
    # Linux resumes unaided only from a device that it has before init runs.
    needs_telling = stacked or guest.vm.system.start_up
    numbers = f"$(stat -L -c '0x%t 0x%T' {shlex.quote((stacked or guest.swap).device)})"
    name_device = f"printf %d:%d {numbers} > /sys/power/resume"

    async def resume() -> None:
        if needs_telling:
            await guest.await_boot()
            if stacked:
                await stacked.unlock()
            guest.agent.send(f"{name_device}; echo Linux found no image to restore; false")
        await _finish(guest, "resuming")

    if needs_telling:
        await guest.run(name_device)
    await _enter(guest, "disk", event="STOP", status="shutdown")
    yield
    await guest.vm.power_on()
    await guest.come_up(resume)


async def _enter(guest: Guest, mode: str, event: str, status: str) -> None:
    qemu = guest.vm.qemu
    asleep = qemu.event(event, len(qemu.events))
    await guest.agent.run_until(f"echo {mode} > /sys/power/state", asleep, "sleep")
    await qemu.confirm_status(status)


async def _finish(guest: Guest, doing: str) -> None:
    status, output = await guest.agent.reply(doing)
    if status:
        raise GuestError(f"the guest failed while {doing}: {output.strip()}")
