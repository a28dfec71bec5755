# SPDX-License-Identifier: MIT
"""What the device can read. Sampled transfers prove it, and a dump supplies the bytes."""

import mmap
from collections.abc import Iterable
from dataclasses import dataclass, replace

from keytrace.errors import GuestError
from keytrace.harness.dma.device import PAGE, Device
from keytrace.harness.machine.evidence import RamDump
from keytrace.harness.machine.guest import Guest
from keytrace.model.secret import Secret

SAMPLES, SAMPLE_SIZE = 6, 16
LEGACY_HOLE = range(0xA0000, 0x100000)


@dataclass(frozen=True)
class Survey:
    """The outcome of real transfers from all over RAM."""

    ram: range
    read: int
    refused: int
    guarded: int
    """Samples of a hypervisor's own memory that were refused. They do not count in `refused`."""
    key_addresses: list[int]
    """Where RAM holds a secret as it is, whether or not the device got it."""

    @property
    def measures(self) -> dict[str, int]:
        guarded = {"hypervisor_samples_refused": self.guarded} if self.guarded else {}
        return {"samples_read": self.read, "samples_refused": self.refused, **guarded}


async def survey(guest: Guest, device: Device, secrets: Iterable[Secret]) -> Survey:
    ram = range(guest.vm.hardware.memory_mib * 2**20)
    hypervisor = guest.vm.hardware.platform.hypervisor
    private = hypervisor.memory if hypervisor else ()
    async with guest.vm.copy_of_memory(ram.start, len(ram)) as copy:
        with mmap.mmap(copy.file.fileno(), 0, prot=mmap.PROT_READ) as memory:
            keys = _find(memory, secrets)
            addresses = [*_spread(memory), *keys, *(part.start for part in private)]
            samples = {at: memory[at : at + SAMPLE_SIZE] for at in addresses}

    read = refused = guarded = 0
    copies = await device.gather(list(samples), SAMPLE_SIZE)
    for (address, expected), contents in zip(samples.items(), copies, strict=True):
        if contents == expected:
            read += 1
        # The guest is running, and a sample that it has changed shows nothing.
        elif not any(contents) and await device.bus.peek(address, SAMPLE_SIZE) == expected:
            is_private = any(address in part for part in private)
            guarded += is_private
            refused += not is_private
    if read + refused < SAMPLES // 2:
        raise GuestError("too few of the device's sample transfers could be checked")
    return Survey(ram, read, refused, guarded, keys)


async def collect_ram(guest: Guest, found: Survey, checkpoint: str) -> RamDump:
    """All of RAM, from a device that has to have read every sample of Linux's memory."""
    if found.refused:
        raise GuestError(f"the device could not read {found.refused} of its samples of RAM")
    evidence = await guest.collect(checkpoint, within=found.ram)
    return replace(evidence, measures={**found.measures, "bytes_in_reach": len(found.ram)})


def _spread(memory: mmap.mmap) -> list[int]:
    """From the first page in use to the last. Zeros are left out: a refusal reads the same."""
    used = [
        page
        for page in range(0, len(memory), PAGE)
        if page not in LEGACY_HOLE and any(memory[page : page + SAMPLE_SIZE])
    ]
    return [used[number * (len(used) - 1) // (SAMPLES - 1)] for number in range(SAMPLES)]


def _find(memory: mmap.mmap, secrets: Iterable[Secret]) -> list[int]:
    """This only aims the device. Finding a key in all its forms is the scanners' job."""
    starts = (
        value[:SAMPLE_SIZE] for secret in secrets for value in (secret.value, secret.value[::-1])
    )
    return [address for start in starts if any(start) and (address := memory.find(start)) >= 0]
