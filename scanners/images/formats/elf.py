# SPDX-License-Identifier: MIT
"""ELF cores: QEMU's dump-guest-memory, VirtualBox's dumpvmcore, vmcore, and process cores.

Specified in elf(5) and the System V ABI, under "Program Header".
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from elftools.elf.structs import ELFStructs

from keytrace.scanners.images.format import Format
from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.problems import Damage, cut_short
from keytrace.scanners.images.source import BLOCK_SIZE, FILE_LAYER, Source, StoredSource

VIRTUAL_LAYER = "virtual"
MAX_SEGMENTS = 1 << 19

_PN_XNUM = 0xFFFF
_PAGE = 4096
_MAX_LOOK_AHEAD = 64 << 20


class _Segment(NamedTuple):
    offset: int
    size: int
    is_memory: bool
    physical: int
    virtual: int


def _is_core(head: bytes) -> bool:
    encoding_and_type = (head[5:6], head[16:18])
    return head.startswith((b"\x7fELF\x01", b"\x7fELF\x02")) and encoding_and_type in (
        (b"\x01", b"\x04\x00"),
        (b"\x02", b"\x00\x04"),
    )


def _read(source: Source) -> Iterator[Extent]:
    """Give every byte of the file once. Notes hold registers, so they are scanned as well."""
    segments = sorted(_segments(source))
    is_process = not any(s.physical for s in segments) and any(s.virtual for s in segments)
    for segment in segments:
        yield from _unlisted(source, segment.offset - source.position, is_process)
        if not segment.is_memory:
            address, layer = segment.offset, FILE_LAYER
        elif is_process:
            address, layer = segment.virtual, VIRTUAL_LAYER
        else:
            address, layer = segment.physical, ""
        if source.position < segment.offset:
            raise cut_short(f"before the segment at {address:#x}")
        if address + segment.size > 1 << 64:
            address, layer = segment.offset, FILE_LAYER
        # A dump made with paging lists the same bytes under each of their virtual addresses.
        seen = source.position - segment.offset
        yield from source.take(segment.size - seen, address + seen, layer)
        if (present := source.position - segment.offset) < segment.size:
            raise cut_short(f"{present:,} bytes into the segment at {address:#x}")
    yield from _unlisted(source, 1 << 64, is_process)


def _unlisted(source: Source, size: int, is_process: bool) -> Iterator[Extent]:
    """After its headers, the core of a machine has only padding and names outside its segments."""
    if size >= _PAGE and source.position and not is_process:
        start = source.peek(min(size, BLOCK_SIZE))
        if len(start) >= _PAGE and start != bytes(len(start)):
            source.problems.report(
                f"has data at offset {source.position:#x} that no segment lists, so it was "
                "scanned without addresses. Copy or dump it again."
            )
    return source.take(size, source.position, FILE_LAYER)


def _segments(source: Source) -> Iterator[_Segment]:
    identity = source.peek(6)
    structs = ELFStructs(little_endian=identity[5] == 1, elfclass=32 * identity[4])
    structs.create_basic_structs()
    structs.create_advanced_structs()
    (header,) = _table(source, structs.Elf_Ehdr, 0, 1)
    count = header.e_phnum
    if count == _PN_XNUM:
        (first_section,) = _table(source, structs.Elf_Shdr, header.e_shoff, 1)
        count = first_section.sh_info
    if count > MAX_SEGMENTS:
        raise Damage(
            f"lists {count:,} segments, past the limit of {MAX_SEGMENTS:,}, so it was scanned "
            "without addresses. Dump it again without paging."
        )
    if not count or header.e_phentsize != structs.Elf_Phdr.sizeof():
        raise Damage("has no valid ELF segment table. If it is plain bytes, scan it with --raw.")
    for entry in _table(source, structs.Elf_Phdr, header.e_phoff, count):
        if entry.p_filesz and entry.p_type in ("PT_LOAD", "PT_NOTE"):
            is_memory = entry.p_type == "PT_LOAD"
            yield _Segment(entry.p_offset, entry.p_filesz, is_memory, entry.p_paddr, entry.p_vaddr)


def _table(source: Source, entry: Any, offset: int, count: int) -> Iterator[Any]:
    entry_size = entry.sizeof()
    size = entry_size * count
    if not isinstance(source, StoredSource) and offset + size > _MAX_LOOK_AHEAD:
        raise Damage("keeps its ELF headers too far in for a stream. Unpack it to a file first.")
    if len(data := source.read_at(offset, size)) < size:
        raise cut_short("inside its ELF headers")
    return (entry.parse(bytes(data[at : at + entry_size])) for at in range(0, size, entry_size))


FORMATS = (Format("elf", _is_core, _read, measure=lambda source: source.size),)
