# SPDX-License-Identifier: MIT
"""Runs shell commands in a guest, by the protocol of agent.c."""

import asyncio
import re
from collections.abc import Awaitable, Mapping
from typing import Any

from keytrace.errors import GuestError
from keytrace.harness.machine.serial import printable
from keytrace.harness.machine.vm import Vm

GREETING = b"ready\n"
OUTPUT_LIMIT = 2**26


class Agent:
    def __init__(self, vm: Vm) -> None:
        self._vm = vm
        self.is_free = False
        """It has answered all that it was asked. A guest that sleeps or waits for a key has not."""

    async def await_greeting(self) -> None:
        reader, _ = self._vm.qemu.lines["agent"]
        if await self._vm.qemu.watch("booting", reader.readuntil()) != GREETING:
            raise GuestError("the guest's agent sent something other than its greeting")
        self.is_free = True

    def send(self, command: str) -> None:
        self.is_free, encoded = False, command.encode()
        self._vm.qemu.lines["agent"][1].write(b"%d\n%s" % (len(encoded), encoded))

    async def reply(self, doing: str) -> tuple[int, str]:
        return await self._vm.qemu.watch(doing, self._read_reply())

    async def attempt(self, command: str, shown_as: str = "") -> tuple[int, str]:
        self.send(command)
        return await self.reply(f"running {_label(shown_as or command)}")

    async def run(self, command: str, shown_as: str = "") -> str:
        status, output = await self.attempt(command, shown_as)
        if status:
            label = _label(shown_as or command)
            raise GuestError(f"{label} failed with status {status}: {output.strip()}")
        return output

    async def run_at_console(self, command: str, answers: Mapping[bytes, bytes]) -> tuple[int, str]:
        """Returns the exit status and the console's text."""
        console = self._vm.console
        since = console.position
        self.send(f"{command} < /dev/console 2> /dev/console")
        for prompt, answer in answers.items():
            await self._vm.qemu.watch("awaiting a prompt", console.expect(prompt, since))
            console.type(answer + b"\r")
        status, _ = await self.reply(f"running {_label(command)}")
        return status, printable(console.since(since))

    async def run_until(self, command: str, stopped: Awaitable[None], aim: str) -> None:
        """Run a command that stops the guest. The agent stops too, so an answer is a refusal."""
        qemu, doing = self._vm.qemu, f"going to {aim}"
        self.send(command)
        answer, stop = asyncio.ensure_future(self._read_reply()), asyncio.ensure_future(stopped)
        either: list[asyncio.Future[Any]] = [answer, stop]
        try:
            await qemu.watch(doing, asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED))
            if answer.done():
                _, output = await qemu.watch(doing, answer)
                raise GuestError(f"the guest refused to {aim}: {output.strip()}")
            await stop
        finally:
            answer.cancel()
            stop.cancel()
            await asyncio.gather(*either, return_exceptions=True)

    async def _read_reply(self) -> tuple[int, str]:
        reader, _ = self._vm.qemu.lines["agent"]
        header = await reader.readuntil()
        if header == GREETING:
            raise GuestError("the guest booted afresh instead of resuming")
        fields = re.fullmatch(rb"(\d+) (\d+)\n", header)
        if not fields or int(fields[2]) > OUTPUT_LIMIT:
            raise GuestError("the guest's agent sent a garbled or oversized reply")
        output = await reader.readexactly(int(fields[2]))
        self.is_free = True
        return int(fields[1]), printable(output)


def _label(command: str) -> str:
    """Cut between words, since the stub of a key would be too short for redaction to know it."""
    return "`" + re.sub(r"(?s)\A(.{60}\S*)\s.*", r"\1...", command) + "`"
