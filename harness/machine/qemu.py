# SPDX-License-Identifier: MIT
"""One QEMU process: its command line, its monitor and its end."""

import asyncio
import errno
import logging
import os
import socket
import tempfile
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from qemu.qmp import ExecuteError, QMPClient, QMPError

from keytrace.errors import GuestError, KeytraceError
from keytrace.harness.build.kernel import Kernel
from keytrace.harness.build.processes import dying_with_us, version_of
from keytrace.harness.machine.key_port import KeyPort
from keytrace.harness.machine.serial import Console, Line, printable
from keytrace.targets.sdk import PC, Platform, Region
from keytrace.targets.sdk.platforms import BootFiles
from keytrace.targets.sdk.target import Blueprint

T = TypeVar("T")
Accelerator = Literal["kvm", "tcg"]

KERNEL_ARGUMENTS = (
    "console=ttyS0,115200 quiet panic=-1 oops=panic no_timer_check norandmaps "
    # On ramfs, the guest's own tools and the canary cannot be swapped out.
    "rootfstype=ramfs mem_sleep_default=deep resume=/dev/vda"
)

STOCK_KERNEL_MIB = 256

# The library logs each lost connection, which we report ourselves.
logging.getLogger("qemu.qmp").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Hardware:
    accelerator: Accelerator = "tcg"
    cpus: int = 2
    memory_mib: int = 128
    timeout: float = 120
    """Seconds that any one step may take before the guest counts as hung."""
    options: tuple[str, ...] = ()
    """More of QEMU's command line."""
    kernel_arguments: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()
    """More character devices for `options` to use. Their other ends are in `Qemu.lines`."""
    boots_kernel: bool = True
    """If not, the firmware boots a disk that `options` attaches."""
    platform: Platform = PC

    @property
    def exposed(self) -> list[Region]:
        return [each for each in self.platform.regions(self.memory_mib * 2**20) if not each.on_chip]

    @property
    def on_chip(self) -> list[Region]:
        return [each for each in self.platform.regions(self.memory_mib * 2**20) if each.on_chip]

    def booting(self, kernel: Kernel) -> "Hardware":
        """Without randomisation, the symbols of another's kernel give the guest's addresses."""
        if kernel.is_ours:
            return self
        arguments = (*self.kernel_arguments, "nokaslr")
        return replace(self, memory_mib=STOCK_KERNEL_MIB, kernel_arguments=arguments)

    def fitting(self, blueprint: Blueprint) -> "Hardware":
        memory_mib = max(self.memory_mib, blueprint.memory_mib)
        return replace(self, memory_mib=memory_mib).on(blueprint.platform)

    def on(self, platform: Platform) -> "Hardware":
        """As much of this as that platform allows."""
        return replace(
            self,
            platform=platform,
            accelerator=self.accelerator if self.accelerator in platform.cpu_models else "tcg",
            cpus=platform.cpus or self.cpus,
            memory_mib=platform.memory_mib or self.memory_mib,
        )


def qemu_version(platform: Platform = PC) -> str:
    return version_of(platform.qemu).partition("version ")[2].split()[0]


def _arguments(hardware: Hardware, files: BootFiles, disks: Sequence[Path]) -> list[str]:
    platform = hardware.platform
    return [
        *("-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-S"),
        *platform.options,
        *("-accel", hardware.accelerator, "-cpu", platform.cpu_models[hardware.accelerator]),
        *("-smp", str(hardware.cpus), "-m", str(hardware.memory_mib)),
        # Power-off and panic both leave RAM as it was, to be dumped.
        *("-action", "reboot=shutdown,shutdown=pause"),
        *(platform.boot(files) if hardware.boots_kernel else ()),
        *hardware.options,
        *("-mon", "chardev=monitor,mode=control"),
        *(word for at, disk in enumerate(disks) for word in platform.attach_disk(at, disk)),
    ]


def full_disk() -> KeytraceError:
    return KeytraceError(
        f"the disk that holds {tempfile.gettempdir()} is full. "
        "Free some space, or set TMPDIR to another folder."
    )


class Qemu:
    """Every wait on the guest goes through `watch`, so that none outlasts a crash or a hang."""

    has_debugger = False
    exit_status: int | None = None
    expected_stop: str | None = None
    """QEMU's name for the power-off or reset that is about to be asked for."""

    def __init__(self, hardware: Hardware, console: Console) -> None:
        self.hardware = hardware
        self.console = console
        self.monitor = QMPClient()
        self.lines: dict[str, Line] = {}
        self.events: list[str] = []
        self._event_arrived = asyncio.Event()
        self._failure: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

    def fail(self, failure: Exception) -> None:
        if not self._failure.done():
            self._failure.set_result(failure)

    async def watch(self, doing: str, step: Awaitable[T]) -> T:
        task = asyncio.ensure_future(step)
        either: list[asyncio.Future[Any]] = [task, self._failure]
        try:
            await asyncio.wait(
                either, timeout=self.hardware.timeout, return_when=asyncio.FIRST_COMPLETED
            )
            if task.done():
                with suppress(EOFError, ConnectionError, QMPError):
                    return task.result()
                # The connection broke, and QEMU's exit will say why.
                await asyncio.wait([self._failure], timeout=5)
                self.fail(GuestError("QEMU stopped answering"))
        finally:
            task.cancel()
            # A connection that is cut short must finish tidying up before anyone closes it.
            await asyncio.gather(task, return_exceptions=True)
        self.fail(GuestError(f"the guest hung for {self.hardware.timeout:g} s"))
        failure = self._failure.result()
        if isinstance(failure, GuestError):
            raise GuestError(f"{self.console.panic() or failure} (while {doing})")
        raise failure

    async def command(self, name: str, arguments: dict[str, object] | None = None) -> Any:
        async def execute() -> object:
            try:
                return await self.monitor.execute(name, arguments)
            except ExecuteError as error:
                if os.strerror(errno.ENOSPC) in str(error):
                    raise full_disk() from None
                raise GuestError(f"QEMU refused {name}: {error}") from None

        return await self.watch(f"QEMU ran {name}", execute())

    async def ask_monitor(self, line: str) -> str:
        """For what only the human monitor can do."""
        return str(await self.command("human-monitor-command", {"command-line": line}))

    async def event(self, name: str, since: int) -> None:
        """Wait until `events[since:]` holds this event."""
        while name not in self.events[since:]:
            self._event_arrived.clear()
            await self._event_arrived.wait()

    async def confirm_status(self, status: str) -> None:
        reached = (await self.command("query-status"))["status"]
        if reached != status:
            raise GuestError(f"QEMU reports the guest as {reached}, not {status}")

    async def record_events(self) -> None:
        async for message in self.monitor.events:
            event: Any = message
            name, details = event["event"], event.get("data", {})
            if name == "BLOCK_IO_ERROR" and details.get("nospace"):
                self.fail(full_disk())
            elif name == "SHUTDOWN" and not self._is_expected(details["reason"]):
                self.fail(GuestError(f"the guest stopped: {details['reason']}"))
            self.events.append(name)
            self._event_arrived.set()

    def _is_expected(self, stop: str) -> bool:
        return stop == self.expected_stop or "SUSPEND_DISK" in self.events


@asynccontextmanager
async def launch(
    hardware: Hardware,
    kernel: Path | None,
    initramfs: Path | None,
    disks: Sequence[Path],
    console: Console,
    channel: KeyPort,
    firmware: Path | None = None,
) -> AsyncIterator[Qemu]:
    """Start QEMU on socket pairs, which have no name that anything else could connect to."""
    qemu = Qemu(hardware, console)
    names = ("console", "agent", "channel", "debugger", *hardware.lines)
    pairs = {name: socket.socketpair() for name in ("monitor", *names)}
    kernel_arguments = " ".join([KERNEL_ARGUMENTS, *hardware.kernel_arguments])
    files = BootFiles(firmware, kernel, initramfs, kernel_arguments)
    arguments = _arguments(hardware, files, disks)
    async with AsyncExitStack() as stack:
        for name, (ours, theirs) in pairs.items():
            stack.enter_context(ours)
            stack.enter_context(theirs)
            arguments += ["-chardev", f"socket,id={name},fd={theirs.fileno()}"]
        process = await asyncio.create_subprocess_exec(
            *dying_with_us("KILL"),
            hardware.platform.qemu,
            *arguments,
            stdin=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
            pass_fds=[theirs.fileno() for _, theirs in pairs.values()],
            start_new_session=True,
        )
        stack.push_async_callback(_kill, process, asyncio.create_task(_report_exit(process, qemu)))
        for _, theirs in pairs.values():
            theirs.close()

        lines = qemu.lines
        for name in names:
            lines[name] = await asyncio.open_unix_connection(sock=pairs[name][0])
            stack.callback(lines[name][1].close)
        for service in (
            console.serve(lines["console"]),
            channel.serve(lines["channel"]),
            qemu.record_events(),
        ):
            stack.push_async_callback(_cancel, asyncio.create_task(service))

        stack.push_async_callback(_disconnect, qemu.monitor)
        await qemu.watch("starting", qemu.monitor.connect(pairs["monitor"][0]))
        await qemu.command("cont")
        yield qemu


async def _report_exit(process: asyncio.subprocess.Process, qemu: Qemu) -> None:
    _, complaint = await process.communicate()
    qemu.exit_status = process.returncode
    last_words = printable(complaint).strip().rpartition("\n")[2]
    qemu.fail(GuestError(f"QEMU ended with status {process.returncode} {last_words}".strip()))


async def _kill(process: asyncio.subprocess.Process, reaper: asyncio.Task[None]) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await reaper


async def _cancel(service: asyncio.Task[None]) -> None:
    service.cancel()
    await asyncio.gather(service, return_exceptions=True)


async def _disconnect(monitor: QMPClient) -> None:
    with suppress(EOFError, OSError, QMPError):
        await monitor.disconnect()
