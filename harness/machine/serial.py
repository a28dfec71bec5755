# SPDX-License-Identifier: MIT
"""The guest's three serial lines: the console, the agent and the test channel."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager

from keytrace.errors import GuestError

Line = tuple[asyncio.StreamReader, asyncio.StreamWriter]

CHANNEL_OFFER, CHANNEL_DECLINE = b"K", b"N"  # as in cpukey-uapi.h
CONSOLE_LIMIT = 2**20
OUTPUT_LIMIT = 2**26


def printable(guest_output: bytes) -> str:
    """Guest text with nothing that a terminal would act on."""
    text = guest_output.decode(errors="replace").replace("\r", "")
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


class Console:
    """Drained all the time, since an unread socket stalls the guest.

    Only the end is kept, in `output`. Positions count from the first byte that was ever received.
    """

    def __init__(self) -> None:
        self.output = bytearray()
        self.position = 0
        """Where the next byte will be."""
        self._grew = asyncio.Event()

    async def serve(self, line: Line) -> None:
        reader, self._writer = line
        while data := await reader.read(2**16):
            self.output += data
            self.position += len(data)
            del self.output[:-CONSOLE_LIMIT]
            self._grew.set()
            # A read of buffered data does not yield, and a flood could push a prompt out unseen.
            await asyncio.sleep(0)

    def since(self, position: int) -> bytes:
        """As much as is still kept of the output from there on."""
        dropped = self.position - len(self.output)
        return bytes(self.output[max(position - dropped, 0) :])

    async def expect(self, text: bytes, since: int) -> int:
        """Wait for the text to show at that position or later. Returns the position of its end."""
        while text not in (unread := self.since(since)):
            since = max(since, self.position - len(text))
            self._grew.clear()
            await self._grew.wait()
        return self.position - len(unread) + unread.index(text) + len(text)

    def type(self, text: bytes) -> None:
        self._writer.write(text)

    def panic(self) -> str | None:
        """The kernel's one-line reason. The lines around it may hold registers, and so a key."""
        found = re.search(rb"\w+ panic - [^\r\n]*", self.output)
        return printable(found[0]) if found else None


class KeyChannel:
    """Hands keys to a guest that reads them from an I/O port straight into registers."""

    def __init__(self) -> None:
        self._keys: list[bytes] = []

    @contextmanager
    def offering(self, *keys: bytes) -> Iterator[None]:
        self._keys = list(keys)
        try:
            yield
        finally:
            self._keys = []

    async def serve(self, line: Line) -> None:
        reader, writer = line
        while request := await reader.read(1):
            if self._keys and len(self._keys[0]) == request[0]:
                writer.write(CHANNEL_OFFER + self._keys[0])
                self._keys = self._keys[1:] or self._keys
            else:
                writer.write(CHANNEL_DECLINE)


class Agent:
    """Speaks the protocol of agent.c."""

    def __init__(self, line: Line) -> None:
        self._reader, self._writer = line

    async def greeting(self) -> None:
        if await self._reader.readuntil() != b"ready\n":
            raise GuestError("the guest's agent sent something other than its greeting")

    def send(self, command: str) -> None:
        encoded = command.encode()
        self._writer.write(b"%d\n%s" % (len(encoded), encoded))

    async def reply(self) -> tuple[int, str]:
        header = await self._reader.readuntil()
        if header == b"ready\n":
            raise GuestError("the guest booted afresh instead of resuming")
        fields = re.fullmatch(rb"(\d+) (\d+)\n", header)
        if not fields or int(fields[2]) > OUTPUT_LIMIT:
            raise GuestError("the guest's agent sent a garbled or oversized reply")
        return int(fields[1]), printable(await self._reader.readexactly(int(fields[2])))
