# SPDX-License-Identifier: MIT
"""A guest under test: a virtual machine with its agent, its disks and its key port."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from keytrace.errors import GuestError
from keytrace.harness.build.initramfs import System
from keytrace.harness.code.symbols import LoadedModule, Symbols
from keytrace.harness.machine.agent import Agent
from keytrace.harness.machine.disk import Disk
from keytrace.harness.machine.dump import dump_ram
from keytrace.harness.machine.evidence import CpuState, RamDump
from keytrace.harness.machine.qemu import Hardware
from keytrace.harness.machine.registers import read_registers
from keytrace.harness.machine.scratch import ScratchFile
from keytrace.harness.machine.vm import Instrument, Vm
from keytrace.targets.sdk import PC


class Guest:
    def __init__(
        self,
        system: System,
        hardware: Hardware,
        disk_sizes: Sequence[int],
        instruments: Sequence[Instrument],
        stack: AsyncExitStack,
    ) -> None:
        self._platform = hardware.platform
        sizes = hardware.memory_mib * 2**20, *disk_sizes
        files = [stack.enter_context(ScratchFile(size)).path for size in sizes]
        self.swap, *self.disks = map(
            Disk, map(self._platform.disk_device, range(len(files))), files
        )
        self.vm = Vm(system, hardware, files, instruments, stack)
        self.agent, self.keys = Agent(self.vm), self.vm.keys
        self.run, self.attempt = self.agent.run, self.agent.attempt
        self.run_at_console = self.agent.run_at_console
        self.symbols = Symbols(system.vmlinux, firmware=system.firmware)
        self.canary = os.urandom(16)
        self._dump = stack.enter_context(ScratchFile()).path
        self._last_prompt = 0

    async def boot(self, retries: int = 1) -> None:
        """QEMU 7.2 crashes in a rare boot. No secret is in the guest by then, so it tries again."""
        try:
            await self.vm.power_on()
            await self.come_up(self.await_boot)
        except GuestError:
            if not (retries and self.vm.has_crashed):
                raise
            await self.boot(retries - 1)

    async def come_up(self, go_on: Callable[[], Awaitable[None]]) -> None:
        """After power-on or waking, go on: now, or once a platform that asks for a key has it."""
        if self._platform.key_prompt:
            prompt = self.vm.console.expect(self._platform.key_prompt, self._last_prompt)
            await self.vm.qemu.watch("awaiting the prompt for the key", prompt)
            self._last_prompt = self.vm.console.position
            self.keys.defer(go_on)
        else:
            await go_on()

    async def await_boot(self) -> None:
        await self.agent.await_greeting()
        if self.vm.system.start_up:
            await self.run(self.vm.system.start_up)

    async def load_module(self, name: str, arguments: str = "") -> None:
        if name not in self.symbols.modules:
            load = f"insmod /lib/{name}.ko {arguments}".strip()
            text = await self.run(f"{load} && cat /sys/module/{name}/sections/.text")
            self.symbols.modules[name] = LoadedModule(self.vm.system.modules[name], int(text, 16))

    async def plant_canary(self) -> None:
        # Compression may fold the ends of a string into a neighbouring run, so they are spare.
        await self.run(self._platform.store_canary(os.urandom(8) + self.canary + os.urandom(8)))

    async def collect(
        self, checkpoint: str, *, powered_down: bool = False, within: range | None = None
    ) -> RamDump:
        """RAM, or the part within these physical addresses, and registers, as of one instant."""
        hardware = self.vm.hardware
        if within is None and hardware.on_chip:
            within = range(hardware.exposed[0].start, hardware.exposed[-1].end)
        async with self.vm.paused():
            cpus = await self.collect_registers(checkpoint, powered_down=powered_down)
            await self.vm.sample_chip()
            await dump_ram(self.vm.qemu, self._dump, within)
        on_chip = list(self.vm.chip_samples)
        return RamDump(**vars(cpus), medium="ram", image=self._dump, on_chip=on_chip)

    async def collect_registers(self, checkpoint: str, *, powered_down: bool = False) -> CpuState:
        async with self.vm.paused():
            registers = await read_registers(self.vm.qemu) if self._platform.qemu == PC.qemu else []
        return CpuState(checkpoint, registers=registers, powered_down=powered_down)


@asynccontextmanager
async def boot(
    system: System,
    hardware: Hardware,
    disk_sizes: Sequence[int] = (),
    instruments: Sequence[Instrument] = (),
) -> AsyncIterator[Guest]:
    """A fresh guest, which is ready or waits for its key. Nothing of it remains afterwards."""
    async with AsyncExitStack() as stack:
        guest = Guest(system, hardware, disk_sizes, instruments, stack)
        await guest.boot()
        yield guest
