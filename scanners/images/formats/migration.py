# SPDX-License-Identifier: MIT
"""A QEMU migration stream, as `migrate "exec:cat > FILE"` or `migrate file:FILE` writes it.

Specified by migration/savevm.c and migration/ram.c in QEMU. RAM comes first, page by page, and a
page that changed is sent again. The state of CPUs and devices follows, and is scanned as it is.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

from keytrace.scanners.images.format import Format, starts_with
from keytrace.scanners.images.image import Extent, extent_of
from keytrace.scanners.images.limits import PartCount
from keytrace.scanners.images.problems import Damage, cut_short
from keytrace.scanners.images.source import BLOCK_SIZE, FILE_LAYER, Source

_SIGNATURE = b"QEVM\x00\x00\x00\x03"
_SECTION_START, _SECTION_PART, _SECTION_END = 0x01, 0x02, 0x03
_SUBSECTION, _CONFIGURATION, _COMMAND, _SECTION_FOOTER = 0x05, 0x07, 0x08, 0x7E
_ZERO, _MEM_SIZE, _PAGE, _EOS, _CONTINUE, _MULTIFD_FLUSH = 0x02, 0x04, 0x08, 0x10, 0x20, 0x200
_FLAGS = 0x3FF
_PAGE_BITS = range(10, 17)
_WORD = struct.Struct(">Q")
_READ_AHEAD = 256 << 10
_MAX_NAME = 255
_MAX_RAM_BLOCKS = 1 << 14

_FOUR_GIB = 1 << 32
_PC_LOW_MEMORY = {"pc-i440fx": (0xE000_0000, 0xC000_0000), "pc-q35": (0xB000_0000, 0x8000_0000)}
"""From the first size on, only the second lies below 4 GiB (hw/i386/pc_piix.c and pc_q35.c)."""

_NEXT_STEP = "Migrate with the default capabilities, or use dump-guest-memory."


@dataclass
class _RamBlock:
    layer: str
    size: int
    below_4g: int
    sent: int = 0

    def address(self, offset: int) -> int:
        return offset if offset < self.below_4g else offset - self.below_4g + _FOUR_GIB


class _Stream:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._parts = PartCount(source.problems, "records")
        self._machine = ""
        self._page_size = 4096
        self._block: _RamBlock | None = None
        self.blocks: dict[str, _RamBlock] = {}

    def pages(self) -> Iterator[Extent]:
        """Give the pages up to the end of the last RAM section."""
        self._bytes(len(_SIGNATURE))
        kind = None
        while kind != _SECTION_END:
            self._parts.add(0)
            kind = self._number(1)
            if kind == _CONFIGURATION:
                self._machine = self._name(length_size=4)
            elif kind == _SUBSECTION:
                self._configuration_subsection()
            elif kind == _COMMAND:
                self._number(2)
                self._bytes(self._number(2))
            elif kind == _SECTION_FOOTER:
                self._number(4)
            elif kind in (_SECTION_START, _SECTION_PART, _SECTION_END):
                self._number(4)
                if kind == _SECTION_START:
                    if self._name() != "ram":
                        raise self._unreadable("a live section other than RAM")
                    self._bytes(8)
                yield from self._ram_section()
            else:
                raise self._unreadable("an unknown section")

    def _configuration_subsection(self) -> None:
        name = self._name()
        self._number(4)
        if name == "configuration/uuid":
            self._bytes(16)
        elif name == "configuration/target-page-bits" and (bits := self._number(4)) in _PAGE_BITS:
            self._page_size = 1 << bits
        else:
            raise self._unreadable("a capability such as mapped-ram or x-ignore-shared")

    def _ram_section(self) -> Iterator[Extent]:
        while True:
            word = self._number(8)
            offset, flags = word & ~_FLAGS, word & _FLAGS
            self._parts.add(self._page_size if flags & (_ZERO | _PAGE) else 0)
            if flags == _EOS:
                return
            if flags == _MEM_SIZE:
                self._list_blocks(offset)
            elif flags & ~_CONTINUE in (_ZERO, _PAGE):
                if not flags & _CONTINUE:
                    self._block = self.blocks.get(self._name())
                block = self._block
                if block is None or offset >= block.size or offset % self._page_size:
                    raise self._unreadable("a page outside its RAM")
                if flags & _PAGE:
                    page = self._bytes(self._page_size)
                else:
                    page = self._bytes(1) * self._page_size
                run = b"".join([page, *self._following_pages(block, offset)])
                block.sent += len(run)
                yield extent_of(run, block.address(offset), block.layer)
            elif flags != _MULTIFD_FLUSH:
                raise self._unreadable("a compressed, XBZRLE or damaged page")

    def _following_pages(self, block: _RamBlock, offset: int) -> list[bytes | memoryview]:
        """Most pages continue the one before, and are taken many to a read."""
        size, pages = self._page_size, list[bytes | memoryview]()
        end = min(block.below_4g if offset < block.below_4g else block.size, offset + BLOCK_SIZE)
        if int.from_bytes(self._source.peek(_WORD.size)) & ~_FLAGS != offset + size:
            return pages
        data, at, zeros = memoryview(self._source.peek(_READ_AHEAD)), 0, bytes(size)
        for following in range(offset + size, end, size):
            if (body := at + _WORD.size) + size > len(data):
                break
            (word,) = _WORD.unpack_from(data, at)
            if word == following | _CONTINUE | _PAGE:
                at = body + size
                pages.append(data[body:at])
            elif word == following | _CONTINUE | _ZERO and not data[body]:
                at = body + 1
                pages.append(zeros)
            else:
                break
        self._source.skip(at)
        return pages

    def _list_blocks(self, total: int) -> None:
        """Only the main RAM of a PC has a known place. Other blocks are layers of their own."""
        while total > 0:
            self._parts.add(0)
            name, size = self._name(), self._number(8)
            if not name or size >= 1 << 62 or len(self.blocks) == _MAX_RAM_BLOCKS:
                raise self._unreadable("a damaged list of RAM blocks")
            self.blocks[name] = block = _RamBlock(name, size, below_4g=size)
            total -= size
            for family, (threshold, low) in _PC_LOW_MEMORY.items():
                if name == "pc.ram" and self._machine.startswith(family):
                    block.layer, block.below_4g = "", low if size >= threshold else size

    def _bytes(self, size: int) -> bytearray:
        data = self._source.peek(size)
        if len(data) < size:
            raise cut_short("before the end of its RAM")
        self._source.skip(size)
        return data

    def _number(self, size: int) -> int:
        return int.from_bytes(self._bytes(size), "big")

    def _name(self, length_size: int = 1) -> str:
        length = self._number(length_size)
        name = self._bytes(min(length, _MAX_NAME)).decode("latin-1")
        if length > _MAX_NAME or not name.isprintable():
            raise self._unreadable("a damaged name")
        return name

    def _unreadable(self, what: str) -> Damage:
        return Damage(
            f"has {what} before offset {self._source.position:#x}, so the rest was scanned "
            f"without addresses. {_NEXT_STEP}"
        )


def _read(source: Source) -> Iterator[Extent]:
    stream = _Stream(source)
    yield from stream.pages()
    if not stream.blocks or any(block.sent < block.size for block in stream.blocks.values()):
        source.problems.report(f"lacks some of its RAM, as a multifd stream does. {_NEXT_STEP}")
    tail = bytearray()
    while state := source.read(BLOCK_SIZE):
        yield extent_of(state, source.position - len(state), FILE_LAYER)
        tail = (tail + state[-6:])[-6:]
    # The last section is followed by an end mark and, on most machines, a description in JSON.
    if not (tail.endswith(b"}]}") or tail[::5] == bytes([_SECTION_FOOTER, 0])):
        raise cut_short("inside its device state")


FORMATS = (Format("qemu-migration", starts_with(_SIGNATURE), _read),)
