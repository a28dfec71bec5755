# SPDX-License-Identifier: MIT
"""The tables of an ELF core. Specified in elf(5) and the System V ABI, under "Program Header"."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from elftools.elf.structs import ELFStructs

from keytrace.scanners.images.problems import Damage, cut_short
from keytrace.scanners.images.source import Source, StoredSource

MAX_SEGMENTS = 1 << 19

_PN_XNUM = 0xFFFF
_PT_LOAD, _PT_NOTE = 1, 4
_PF_W, _PF_RWX = 2, 7
_MAX_LOOK_AHEAD = 64 << 20


class Segment(NamedTuple):
    offset: int
    size: int
    """In the file."""
    is_memory: bool
    physical: int
    virtual: int
    memory_size: int
    flags: int

    @property
    def is_writable(self) -> bool:
        return bool(self.flags & _PF_W)

    @property
    def is_accessible(self) -> bool:
        return bool(self.flags & _PF_RWX)


def is_core(head: bytes) -> bool:
    encoding_and_type = (head[5:6], head[16:18])
    return head.startswith((b"\x7fELF\x01", b"\x7fELF\x02")) and encoding_and_type in (
        (b"\x01", b"\x04\x00"),
        (b"\x02", b"\x00\x04"),
    )


class Headers:
    """Read ahead from the start of the source, which stays there."""

    def __init__(self, source: Source) -> None:
        self._source = source
        _, _, _, _, size, encoding = source.peek(6)
        self.order, self.word = "<" if encoding == 1 else ">", "I" if size == 1 else "Q"
        self._structs = ELFStructs(little_endian=encoding == 1, elfclass=32 * size)
        self._structs.create_basic_structs()
        self._structs.create_advanced_structs()
        self._header = self._parse(self._structs.Elf_Ehdr, 0)
        # pyelftools would take seconds over the 65,000 entries of a dump made with paging.
        self._entry = struct.Struct(self.order + ("8I" if size == 1 else "2I6Q"))
        self.end_of_names = self._end_of_names()
        """QEMU lists its sections first and writes their names last, so a cut shows."""

    def segments(self) -> list[Segment]:
        count = self._count()
        if count > MAX_SEGMENTS:
            raise Damage(
                f"lists {count:,} segments, past the limit of {MAX_SEGMENTS:,}, so it was scanned "
                "without addresses. Dump it again without paging."
            )
        if not count or self._header.e_phentsize != self._entry.size:
            raise Damage(
                "has no valid ELF segment table. If it is plain bytes, scan it with --raw."
            )
        return list(self._entries(count))

    def _count(self) -> int:
        if self._header.e_phnum != _PN_XNUM:
            return int(self._header.e_phnum)
        if self._is_in_reach(self._header.e_shoff):
            return int(self._section(0).sh_info)
        # Linux writes the true count last. The table ends where the first segment's bytes begin.
        starts = (segment.offset for segment in self._entries(_PN_XNUM) if segment.size)
        return max(0, min(starts, default=0) - int(self._header.e_phoff)) // self._entry.size

    def _entries(self, count: int) -> Iterator[Segment]:
        for fields in self._entry.iter_unpack(
            self._read(self._header.e_phoff, count * self._entry.size)
        ):
            if self.word == "Q":
                kind, flags, offset, virtual, physical, size, memory_size, _ = fields
            else:
                kind, offset, virtual, physical, size, memory_size, flags, _ = fields
            if kind in (_PT_LOAD, _PT_NOTE):
                yield Segment(offset, size, kind == _PT_LOAD, physical, virtual, memory_size, flags)

    def _end_of_names(self) -> int:
        header = self._header
        if not (header.e_shstrndx == 1 and 0 < header.e_shoff < header.e_phoff):
            return 0
        names = self._section(header.e_shstrndx)
        return int(names.sh_offset + names.sh_size)

    def _section(self, index: int) -> Any:
        section = self._structs.Elf_Shdr
        return self._parse(section, self._header.e_shoff + index * section.sizeof())

    def _parse(self, structure: Any, offset: int) -> Any:
        return structure.parse(bytes(self._read(offset, structure.sizeof())))

    def _is_in_reach(self, offset: int) -> bool:
        return isinstance(self._source, StoredSource) or offset <= _MAX_LOOK_AHEAD

    def _read(self, offset: int, size: int) -> bytearray:
        if not self._is_in_reach(offset):
            raise Damage(
                "keeps its ELF headers too far in for a stream. Unpack it to a file first."
            )
        if len(data := self._source.read_at(offset, size)) < size:
            raise cut_short("inside its ELF headers")
        return data
