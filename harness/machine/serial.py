# SPDX-License-Identifier: MIT
"""A guest's console, and the text that its serial lines carry."""

import asyncio
import re

Line = tuple[asyncio.StreamReader, asyncio.StreamWriter]

CONSOLE_LIMIT = 2**20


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
