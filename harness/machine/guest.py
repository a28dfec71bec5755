# SPDX-License-Identifier: MIT
"""A guest under test, which may outlive several QEMU processes."""

import os
import re
import shlex
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from pathlib import Path

from keytrace.errors import GuestError
from keytrace.harness.build.initramfs import System
from keytrace.harness.build.user_files import append_archive
from keytrace.harness.build.user_kernel import UserKernel
from keytrace.harness.code.symbols import LoadedModule, Symbols
from keytrace.harness.machine.dump import dump_ram
from keytrace.harness.machine.evidence import Evidence, Fragment, Registers
from keytrace.harness.machine.qemu import Hardware, Qemu, launch
from keytrace.harness.machine.registers import read_registers
from keytrace.harness.machine.scratch import ScratchFile
from keytrace.harness.machine.serial import Console, KeyChannel, printable
from keytrace.harness.watcher import Watcher
from keytrace.targets.sdk.platforms import PC

SWAP_DEVICE = "/dev/vda"
CANARY_FILE = "/canary"
# A zram device that has been reset again shows only in the log.
NOTHING_COMPRESSED = """
! grep -qs '^[1-9]' /sys/block/zram*/disksize && ! dmesg | grep -q 'zram.*capacity change' &&
! grep -q '^zswpout [1-9]' /proc/vmstat &&
! { grep -qs Y /sys/module/zswap/parameters/enabled && grep -qs ^/ /proc/swaps; }
"""


class Guest:
    qemu: Qemu
    compresses_memory = False
    swap_device = SWAP_DEVICE
    unlock_swap: Callable[[], Awaitable[None]] | None = None
    """Makes `swap_device` appear, if it is stacked on the swap disk."""

    def __init__(
        self,
        system: System,
        hardware: Hardware,
        disk_sizes: Sequence[int],
        watcher: Watcher | None,
        stack: AsyncExitStack,
    ) -> None:
        self.system, self.hardware, self.watcher = system, hardware, watcher
        vmlinux = system.linux.vmlinux if system.linux else None
        self.symbols = Symbols(vmlinux, firmware=system.firmware)
        self.before_key_entry: Callable[[], None] = lambda: None
        self.console, self._channel = Console(), KeyChannel()
        self.canary = os.urandom(16)
        self._after_key: Callable[[], Awaitable[None]] | None = None
        self._last_prompt = 0
        self._chip_samples: list[Fragment] = []
        self._swap = stack.enter_context(ScratchFile(hardware.memory_mib * 2**20))
        self._disks = [stack.enter_context(ScratchFile(size)) for size in disk_sizes]
        self._dump = stack.enter_context(ScratchFile())
        self._initramfs = stack.enter_context(ScratchFile())
        with self._initramfs.path.open("wb") as initramfs:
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
    def swap_disk(self) -> Path:
        return self._swap.path

    def disk_device(self, index: int) -> str:
        return f"/dev/vd{chr(ord('b') + index)}"

    def disk_file(self, index: int) -> Path:
        return self._disks[index].path

    def read_disk(self, index: int) -> bytes:
        return self._disks[index].path.read_bytes()

    def write_disk(self, index: int, contents: bytes) -> None:
        with self._disks[index].path.open("r+b") as disk:
            disk.write(contents)

    def trace_new_secrets(self) -> None:
        self.before_key_entry()

    def offering(self, *keys: bytes) -> AbstractContextManager[None]:
        self.before_key_entry()
        return self._channel.offering(*keys)

    def entry_window(self) -> AbstractContextManager[None]:
        self.before_key_entry()
        return self.watcher.window() if self.watcher else nullcontext()

    async def power_on(self) -> None:
        """Start a new QEMU, with empty RAM and the same disks."""
        await self._process.aclose()
        disks, initramfs = [disk.path for disk in self._disks], None
        if self.system.linux:
            disks.insert(0, self._swap.path)
            initramfs = self._initramfs.path
        hardware = self.watcher.attach(self.hardware) if self.watcher else self.hardware
        self.qemu = await self._process.enter_async_context(
            launch(
                hardware,
                self._kernel,
                initramfs,
                disks,
                self.console,
                self._channel,
                self._firmware,
            )
        )

    @property
    def awaits_key(self) -> bool:
        return self._after_key is not None

    async def once_keyed(self, go_on: Callable[[], Awaitable[None]]) -> None:
        """Go on now or, where a hypervisor stops to ask for its key, in `give_key`."""
        if hypervisor := self.hardware.platform.hypervisor:
            prompt = self.console.expect(hypervisor.key_prompt, self._last_prompt)
            await self.qemu.watch("starting the hypervisor", prompt)
            self._after_key, self._last_prompt = go_on, self.console.position
        else:
            await go_on()

    async def give_key(self, *keys: bytes) -> None:
        if go_on := self._after_key:
            self._after_key = None
            with self.offering(*keys):
                await go_on()

    async def await_boot(self) -> None:
        await self.qemu.watch("booting", self.qemu.agent.greeting())
        if self.system.start_up:
            await self.run(self.system.start_up)

    async def attempt(self, command: str, shown_as: str = "") -> tuple[int, str]:
        """Run a shell command, and return its exit status and output."""
        self.qemu.agent.send(command)
        doing = f"running {_label(shown_as or command)}"
        return await self.qemu.watch(doing, self.qemu.agent.reply())

    async def run(self, command: str, shown_as: str = "") -> str:
        status, output = await self.attempt(command, shown_as)
        if status:
            label = _label(shown_as or command)
            raise GuestError(f"{label} failed with status {status}: {output.strip()}")
        return output

    async def run_at_console(self, command: str, answers: Mapping[bytes, bytes]) -> tuple[int, str]:
        """Type each answer after its prompt. Returns the exit status and the console's text."""
        since = self.console.position
        self.qemu.agent.send(f"{command} < /dev/console 2> /dev/console")
        for prompt, answer in answers.items():
            await self.qemu.watch("awaiting a prompt", self.console.expect(prompt, since))
            self.console.type(answer + b"\r")
        status, _ = await self.qemu.watch(f"running {_label(command)}", self.qemu.agent.reply())
        return status, printable(self.console.since(since))

    async def load_module(self, name: str, arguments: str = "") -> None:
        if name not in self.symbols.modules:
            load = f"insmod /lib/{name}.ko {arguments}".strip()
            text = await self.run(f"{load} && cat /sys/module/{name}/sections/.text")
            self.symbols.modules[name] = LoadedModule(self.system.modules[name], int(text, 16))

    async def plant_canary(self) -> None:
        # Compression may fold the ends of a string into a neighbouring run, so they are spare.
        padded = os.urandom(8) + self.canary + os.urandom(8)
        if self.system.linux:
            escaped = "".join(f"\\{byte:03o}" for byte in padded)
            await self.run(f"printf '{escaped}' > {CANARY_FILE}")
        else:
            await self.run(f"canary {padded.hex()}")

    async def enable_swap(self, device: str = "") -> None:
        device = device or shlex.quote(self.swap_device)
        await self.run(f"mkswap {device} && swapon {device}")
        await self.check_compression()

    async def check_compression(self) -> None:
        """Once is enough, since compressed pages stay in RAM after they are freed."""
        # Our own kernel has neither, and a command that is spared overwrites nothing.
        if isinstance(self.system.linux, UserKernel) and not self.compresses_memory:
            status, _ = await self.attempt(NOTHING_COMPRESSED, "a look for zram and zswap")
            self.compresses_memory = status != 0

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """Hold the guest still, unless it is asleep, off or paused already."""
        running = (await self.qemu.command("query-status"))["running"]
        if running:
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
            self._chip_samples.append(Fragment(region.name, contents))

    async def collect(
        self, checkpoint: str, *, powered_down: bool = False, within: range | None = None
    ) -> Evidence:
        """RAM, or the part within these physical addresses, and registers, as of one instant."""
        if within is None and self.hardware.on_chip:
            within = range(self.hardware.exposed[0].start, self.hardware.exposed[-1].end)
        async with self.paused():
            registers = await self._registers()
            await self.sample_chip()
            await dump_ram(self.qemu, self._dump.path, within)
        on_chip = list(self._chip_samples)
        return Evidence(
            checkpoint, "ram", self._dump.path, registers, powered_down, on_chip=on_chip
        )

    async def collect_registers(self, checkpoint: str) -> Evidence:
        async with self.paused():
            return Evidence(checkpoint, registers=await self._registers())

    async def _registers(self) -> list[Registers] | None:
        """Only a PC's are read, since no other target keeps its key in them."""
        is_pc = self.hardware.platform.qemu == PC.qemu
        return await read_registers(self.qemu) if is_pc else None


def _by_descriptor(file: Path, stack: AsyncExitStack) -> Path:
    """A name for it with no space or comma, at which QEMU would split a Multiboot argument."""
    return Path(f"/proc/{os.getpid()}/fd/{stack.enter_context(file.open('rb')).fileno()}")


def _label(command: str) -> str:
    """Cut between words, since the stub of a key would be too short for redaction to know it."""
    return "`" + re.sub(r"(?s)\A(.{60}\S*)\s.*", r"\1...", command) + "`"


@asynccontextmanager
async def boot(
    system: System,
    hardware: Hardware,
    disk_sizes: Sequence[int] = (),
    watcher: Watcher | None = None,
) -> AsyncIterator[Guest]:
    """A fresh guest, which is ready or `awaits_key`. Nothing of it remains afterwards."""
    async with AsyncExitStack() as stack:
        guest = Guest(system, hardware, disk_sizes, watcher, stack)
        await guest.power_on()
        await guest.once_keyed(guest.await_boot)
        yield guest
