# SPDX-License-Identifier: MIT
"""Stops an emulated guest at exact instructions, through QEMU's GDB stub.

Under emulation a breakpoint is QEMU's own, and changes neither guest memory nor DR0-3.
"""

import asyncio
import re
import struct
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from keytrace.errors import GuestError
from keytrace.harness.machine.qemu import Qemu
from keytrace.harness.machine.registers import INTERRUPTS_ENABLED

Action = Callable[[], Awaitable[None]]

MESSAGE_INTERRUPTS = 0xFEE00000


@dataclass(frozen=True)
class Stop:
    cpu: int
    rip: int
    rsp: int
    interrupts_enabled: bool


class Debugger:
    def __init__(self, qemu: Qemu) -> None:
        self._qemu = qemu
        self._reader, self._writer = qemu.lines["debugger"]
        self.breakpoints: set[int] = set()

    def _send(self, packet: str) -> None:
        # Never acknowledge: any byte that arrives while the guest runs would stop it.
        self._writer.write(f"${packet}#{sum(packet.encode()) % 256:02x}".encode())

    async def _receive(self) -> str:
        packet = await self._reader.readuntil(b"#")
        return packet[packet.rindex(b"$") + 1 : -1].decode()

    async def _ask(self, *packets: str) -> list[str]:
        async def replies() -> list[str]:
            answers: list[str] = []
            while len(answers) < len(packets):
                # The stub also announces stops that the monitor caused.
                if not (answer := await self._receive()).startswith("T"):
                    answers.append(answer)
            return answers

        for packet in packets:
            self._send(packet)
        answers = await self._qemu.watch("debugging", replies())
        for packet, answer in zip(packets, answers, strict=True):
            if re.fullmatch(r"(E\w\w)?", answer):
                raise GuestError(f"QEMU's debugger refused {packet}")
        return answers

    async def break_at(self, addresses: Iterable[int]) -> None:
        """Make these the only breakpoints."""
        wanted = set(addresses)
        removals = (f"z1,{address:x},1" for address in self.breakpoints - wanted)
        await self._ask(*removals, *(f"Z1,{address:x},1" for address in wanted - self.breakpoints))
        self.breakpoints = wanted

    async def read(self, address: int, length: int) -> bytes:
        return bytes.fromhex((await self._ask(f"m{address:x},{length:x}"))[0])

    async def interrupt(self, cpu: int, message: int) -> None:
        """Signal a CPU as a device would. It is taken before the CPU's next instruction."""
        write = f"M{MESSAGE_INTERRUPTS | cpu << 12:x},4:{message.to_bytes(4, 'little').hex()}"
        await self._ask("Qqemu.PhyMemMode:1", write, "Qqemu.PhyMemMode:0")

    async def step(self, cpu: int) -> None:
        """Run one instruction of one CPU, even at a breakpoint."""
        self._send(f"vCont;s:{cpu + 1:x}")
        await self._qemu.watch("stepping", self._receive())

    async def run(self, until: asyncio.Future[None]) -> Stop | None:
        """Run to a breakpoint. Returns None if `until` ends first."""
        self._send("vCont;c")
        report = asyncio.ensure_future(self._receive())
        try:
            either: list[asyncio.Future[str] | asyncio.Future[None]] = [report, until]
            await self._qemu.watch(
                "running to a breakpoint",
                asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED),
            )
            if not report.done():
                await self._qemu.command("stop")
            reason = await self._qemu.watch("stopping", report)
        finally:
            report.cancel()
        trap = re.match(r"T05thread:(?:p\w+\.)?(\w+)", reason)
        if not trap:
            return None
        # One by one, registers can be read only after fetching the stub's XML description.
        registers = bytes.fromhex((await self._ask("g"))[0][: 2 * 140])
        *general, rip, flags = struct.unpack("<17QI", registers)
        return Stop(int(trap[1], 16) - 1, rip, general[7], bool(flags & INTERRUPTS_ENABLED))


@asynccontextmanager
async def debugging(
    qemu: Qemu, action: Action
) -> AsyncIterator[tuple[Debugger, asyncio.Future[None]]]:
    """Hold the guest, and start an action that goes on whenever the debugger lets it run."""
    await qemu.command("stop")
    # QEMU 7.2 crashes if its stub is started twice.
    if not qemu.has_debugger:
        await qemu.ask_monitor("gdbserver chardev:debugger")
        qemu.has_debugger = True
    debugger, running = Debugger(qemu), asyncio.ensure_future(action())
    try:
        yield debugger, running
        await debugger.break_at(())
        await qemu.command("cont")
        await running
    finally:
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
