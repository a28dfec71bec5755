# SPDX-License-Identifier: MIT
"""A virtual machine, which may outlive several QEMU processes."""

import os
import shutil
import signal
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Protocol

from keytrace.harness.build.initramfs import System
from keytrace.harness.build.user_files import append_archive
from keytrace.harness.machine.evidence import Fragment
from keytrace.harness.machine.key_port import KeyListener, KeyPort
from keytrace.harness.machine.qemu import Hardware, Qemu, launch
from keytrace.harness.machine.scratch import ScratchFile
from keytrace.harness.machine.serial import Console


class Instrument(KeyListener, Protocol):
    """Something that follows a guest from outside."""

    def equip(self, hardware: Hardware) -> Hardware:
        """The hardware for the next QEMU process, whose RAM starts out empty."""


class Vm:
    qemu: Qemu

    def __init__(
        self,
        system: System,
        hardware: Hardware,
        disks: Sequence[Path],
        instruments: Sequence[Instrument],
        stack: AsyncExitStack,
    ) -> None:
        self.system, self.hardware = system, hardware
        self.console, self.keys = Console(), KeyPort(instruments)
        self.chip_samples: list[Fragment] = []
        self._disks, self._instruments = disks, instruments
        self._initramfs = stack.enter_context(ScratchFile()).path
        with self._initramfs.open("wb") as initramfs:
            for archive in system.archives:
                with archive.open("rb") as part:
                    shutil.copyfileobj(part, initramfs)
            if system.user_files:
                append_archive(system.user_files, initramfs)
        self._kernel = _by_descriptor(system.linux.image, stack) if system.linux else None
        self._firmware = _by_descriptor(system.firmware, stack) if system.firmware else None
        self._process = AsyncExitStack()
        stack.push_async_exit(self._process)

    @property
    def firmware(self) -> Path:
        assert self.system.firmware, "this system has no firmware"
        return self.system.firmware

    @property
    def has_crashed(self) -> bool:
        return hasattr(self, "qemu") and self.qemu.exit_status == -signal.SIGSEGV

    async def power_on(self) -> None:
        """Start a new QEMU, with empty RAM and the same disks."""
        await self._process.aclose()
        hardware = self.hardware
        for instrument in self._instruments:
            hardware = instrument.equip(hardware)
        files = self._kernel, self._initramfs, self._disks
        process = launch(hardware, *files, self.console, self.keys, self._firmware)
        self.qemu = await self._process.enter_async_context(process)

    async def is_running(self) -> bool:
        return bool((await self.qemu.command("query-status"))["running"])

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """Hold the guest still, unless it is asleep, off or paused already."""
        if running := await self.is_running():
            await self.qemu.command("stop")
        yield
        if running:
            await self.qemu.command("cont")

    @asynccontextmanager
    async def copy_of_memory(self, address: int, size: int) -> AsyncIterator[ScratchFile]:
        with ScratchFile(in_memory=True) as copy:
            await self.qemu.command(
                "pmemsave", {"val": address, "size": size, "filename": str(copy.path)}
            )
            yield copy

    async def read_memory(self, address: int, size: int) -> bytes:
        async with self.copy_of_memory(address, size) as copy:
            return copy.path.read_bytes()

    async def sample_chip(self) -> None:
        for region in self.hardware.on_chip:
            contents = await self.read_memory(region.start, region.size)
            self.chip_samples.append(Fragment(region.name, contents))


def _by_descriptor(file: Path, stack: AsyncExitStack) -> Path:
    """A name for it with no space or comma, at which QEMU would split a Multiboot argument."""
    return Path(f"/proc/{os.getpid()}/fd/{stack.enter_context(file.open('rb')).fileno()}")
