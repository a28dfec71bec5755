# SPDX-License-Identifier: MIT
"""Memory that a core lists, but whose bytes its writer left out."""

from collections.abc import Iterator

from keytrace.scanners.images.formats.elf.headers import Segment
from keytrace.scanners.images.formats.elf.notes import Notes
from keytrace.scanners.images.problems import Problems

_DUMP_ALL = (
    "Dump it with gdb, after `set dump-excluded-mappings on` and `set use-coredump-filter off`."
)
_VGA_WINDOW = 0xA0000
_NOT_STORED = ((1 << 32) - 1, (1 << 64) - 1)
_SMALLEST_STACK, _SMALLEST_RESERVATION = 16 << 10, 1 << 20


def check_machine(loads: list[Segment], notes: Notes, has_paging: bool, problems: Problems) -> None:
    """`makedumpfile -E` drops runs of pages by making segments shorter in the file than in RAM."""

    def is_device_memory(load: Segment) -> bool:
        if has_paging:
            return load.offset in _NOT_STORED or load.physical + load.size == _VGA_WINDOW
        return b"VBCORE" in notes.owners and not load.size

    if short := [s for s in loads if s.size < s.memory_size and not is_device_memory(s)]:
        missing = sum(load.memory_size - load.size for load in short)
        problems.report(
            f"was filtered: it lacks {missing:,} bytes of RAM, the first at "
            f"{short[0].physical + short[0].size:#x}, which can hold keys. Dump it again with "
            "`makedumpfile -d 0`, or with `-c -d 1`."
        )
    if b"ERASEINFO" in notes.owners:
        problems.report("had kernel data erased by makedumpfile. Dump it again without --config.")


def check_process(
    loads: list[Segment], notes: Notes, stray_pointers: list[int], problems: Problems
) -> None:
    if missing := dict(_left_out(loads, notes)):
        problems.report(
            f"leaves out {sum(missing.values()):,} bytes of the process's memory, the first at "
            f"{min(missing):#x}, which were marked MADV_DONTDUMP or never written to. {_DUMP_ALL}"
        )
    if stray_pointers:
        problems.report(
            f"lacks the page at {stray_pointers[0]:#x}, which the process points to. It was marked "
            f"MADV_DONTDUMP or had been unmapped. {_DUMP_ALL}"
        )


def _left_out(loads: list[Segment], notes: Notes) -> Iterator[tuple[int, int]]:
    """The address and size of each mapping that may have held a key.

    Linux lists every mapping, and an excluded one looks like one that was never written to. gdb
    lists no excluded mapping, but its note of mapped files has the shared ones.
    """
    by_address = {load.virtual: load for load in loads}
    files = {file.start for file in notes.files}
    for load in loads:
        if load.size >= load.memory_size:
            continue
        is_anonymous = bool(files) and load.virtual not in files
        above = by_address.get(load.virtual + load.memory_size)
        if load.is_writable or (is_anonymous and not _is_spare_room(load, above)):
            yield load.virtual, load.memory_size - load.size
    for start, end, is_deleted, _ in notes.files:
        stored = by_address[start].size if start in by_address else 0
        if is_deleted and stored < end - start:
            yield start, end - start - stored


def _is_spare_room(load: Segment, above: Segment | None) -> bool:
    """An allocator's reservation or a stack's guard, and not a key that is locked away."""
    guards_stack = above is not None and above.is_writable and above.size >= _SMALLEST_STACK
    return not load.is_accessible and (guards_stack or load.memory_size >= _SMALLEST_RESERVATION)
