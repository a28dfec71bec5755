# SPDX-License-Identifier: MIT
"""ELF cores: QEMU's dump-guest-memory, VirtualBox's dumpvmcore, vmcore, and process cores."""

from collections.abc import Iterator

from keytrace.scanners.images.format import Format
from keytrace.scanners.images.formats.elf.headers import Headers, Segment, is_core
from keytrace.scanners.images.formats.elf.notes import Notes
from keytrace.scanners.images.formats.elf.omissions import check_machine, check_process
from keytrace.scanners.images.formats.elf.pointers import StrayPointers
from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.problems import cut_short
from keytrace.scanners.images.source import BLOCK_SIZE, FILE_LAYER, Source

VIRTUAL_LAYER = "virtual"

_PAGE = 4096
_ALL = 1 << 64


def _read(source: Source) -> Iterator[Extent]:
    """Give every byte of the file once. Notes hold registers, so they are scanned as well."""
    headers = Headers(source)
    segments, notes = headers.segments(), Notes(headers.order, headers.word)
    loads = [segment for segment in segments if segment.is_memory]
    is_process = not any(s.physical for s in loads) and any(s.virtual for s in loads)
    has_mappings = any(s.virtual not in (0, s.physical) for s in loads)
    pointers = StrayPointers(loads if is_process else [], headers.order + headers.word)
    # With paging, QEMU still writes all of RAM, but lists only what the guest has mapped.
    has_paging, previous = False, None
    for segment in sorted(segment for segment in segments if segment.size):
        gap = segment.offset - source.position
        if has_paging and previous and _are_in_step(previous, segment):
            yield from source.take(gap, segment.physical - gap)
        else:
            yield from _unlisted(source, gap, may_hold_data=is_process or has_paging)
        if not segment.is_memory:
            notes.read(source, segment)
            has_paging = has_mappings and b"QEMU" in notes.owners
        for extent in _listed(source, segment, is_process):
            # Linux, which lists every mapping, writes the notes first. gdb writes them last.
            if is_process and segment.is_writable and not notes.owners:
                pointers.look_through(extent)
            yield extent
        previous = segment
    yield from _unlisted(source, _ALL, may_hold_data=is_process or has_paging)
    if has_paging and source.position < headers.end_of_names:
        raise cut_short("in RAM that the guest had not mapped")
    if is_process:
        check_process(loads, notes, pointers.targets(notes.files), source.problems)
    else:
        check_machine(loads, notes, has_paging, source.problems)


def _are_in_step(before: Segment, after: Segment) -> bool:
    """They are as far apart in RAM as in the file, which places the bytes between them too."""
    return (
        before.is_memory
        and after.is_memory
        and after.physical - before.physical == after.offset - before.offset
    )


def _listed(source: Source, segment: Segment, is_process: bool) -> Iterator[Extent]:
    if not segment.is_memory:
        address, layer = segment.offset, FILE_LAYER
    elif is_process:
        address, layer = segment.virtual, VIRTUAL_LAYER
    else:
        address, layer = segment.physical, ""
    if source.position < segment.offset:
        raise cut_short(f"before the segment at {address:#x}")
    if address + segment.size > _ALL:
        address, layer = segment.offset, FILE_LAYER
    # A dump made with paging lists the same bytes under each of their virtual addresses.
    seen = source.position - segment.offset
    yield from source.take(segment.size - seen, address + seen, layer)
    if (present := source.position - segment.offset) < segment.size:
        raise cut_short(f"{present:,} bytes into the segment at {address:#x}")


def _unlisted(source: Source, size: int, *, may_hold_data: bool) -> Iterator[Extent]:
    """After its headers, the core of a machine has only padding and names outside its segments."""
    if size >= _PAGE and source.position and not may_hold_data:
        start = source.peek(min(size, BLOCK_SIZE))
        if len(start) >= _PAGE and start != bytes(len(start)):
            source.problems.report(
                f"has data at offset {source.position:#x} that no segment lists, so it was "
                "scanned without addresses. Copy or dump it again."
            )
    return source.take(size, source.position, FILE_LAYER)


FORMATS = (
    Format("elf", is_core, _read, measure=lambda source: source.size, limits_its_ranges=True),
)
