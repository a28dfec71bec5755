# SPDX-License-Identifier: MIT
"""VMware's .vmss and .vmsn: groups of named values, of which the group "memory" maps RAM.

RAM is one of that group's values, or else a .vmem file beside the snapshot. VMware publishes no
specification.
"""

import os
import struct
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from keytrace.scanners.images.format import Format, starts_with
from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.limits import PartCount
from keytrace.scanners.images.problems import Damage
from keytrace.scanners.images.segments import Segment, lay_out
from keytrace.scanners.images.source import FILE_LAYER, Source, StoredSource, stored
from keytrace.scanners.images.storage import FileStorage

VMEM_LAYER = "vmem"

_SIGNATURES = (b"\xd0\xbe\xd2\xbe", b"\xd1\xba\xd1\xba", b"\xd2\xbe\xd2\xbe", b"\xd3\xbe\xd3\xbe")
_HEADER, _GROUP = "<B7xI", "<64sQ8x"
_MOST_GROUPS = 4096
# In place of a value's size: its sizes in the file and in memory follow, and then padding.
_BLOCK, _COMPRESSED_BLOCK = 62, 63
_PAGE = 4096


class _Value(NamedTuple):
    offset: int
    size: int
    is_compressed: bool


_Values = dict[tuple[bytes, tuple[int, ...]], _Value]
"""By name and indices."""


def _read(source: Source) -> Iterator[Extent]:
    values = _memory_group(source)
    if blocks := [value for (name, _), value in values.items() if name == b"Memory"]:
        ram, *others = blocks
        if ram.is_compressed or others:
            raise Damage(
                "holds its RAM compressed or in pieces, so it was scanned as plain bytes. Convert "
                "it with VMware's vmss2core."
            )
        yield from lay_out(source, _regions(source, values, ram.offset, ram.size), FILE_LAYER)
    else:
        vmem = _memory_beside(source)
        yield from lay_out(vmem, _regions(source, values, 0, vmem.size), VMEM_LAYER)
        yield from source.take_rest(FILE_LAYER)


def _regions(source: Source, values: _Values, start: int, size: int) -> list[Segment]:
    """A machine whose RAM ends below the PCI hole has none."""

    def number(name: bytes, *indices: int) -> int:
        if not (value := values.get((name, indices))) or value.size > 8:
            raise _damaged()
        return int.from_bytes(source.read_at(value.offset, value.size), "little")

    return [
        (
            start + _PAGE * number(b"regionPageNum", index),
            _PAGE * number(b"regionSize", index),
            _PAGE * number(b"regionPPN", index),
        )
        for index in range(number(b"regionsCount"))
    ] or [(start, size, 0)]


def _memory_group(source: Source) -> _Values:
    at = 0

    def take(layout: str) -> tuple[Any, ...]:
        nonlocal at
        if len(data := source.read_at(at, size := struct.calcsize(layout))) < size:
            raise _damaged()
        at += size
        return struct.unpack(layout, data)

    version, count = take(_HEADER)
    groups = (take(_GROUP) for _ in range(min(count, _MOST_GROUPS)))
    if not (start := next((offset for name, offset in groups if name[:7] == b"memory\0"), 0)):
        raise _damaged()
    at, values, parts = start, _Values(), PartCount(source.problems, "values")
    while (tag := take("2B")) != (0, 0):
        parts.add(0)
        flags, name_size = tag
        name, *indices = take(f"<{name_size}s{flags >> 6}I")
        size = kind = flags & 0x3F
        if kind in (_BLOCK, _COMPRESSED_BLOCK):
            size, _, padding = take("<QQH" if version & 0xF else "<IIH")
            at += padding
        values[name, tuple(indices)] = _Value(at, size, kind == _COMPRESSED_BLOCK)
        at += size
        if name == b"Memory" and at > stored(source).size:
            break  # What is left of a cut snapshot's RAM still has its addresses.
    return values


def _damaged() -> Damage:
    return Damage(
        "is a VMware snapshot with a damaged map of RAM, so it was scanned as plain bytes. Copy it "
        "again, or scan its .vmem."
    )


def _measure(source: Source) -> int | None:
    path = _vmem_path(source)
    return stored(source).size + path.stat().st_size if path.is_file() else None


def _vmem_path(source: Source) -> Path:
    return Path(source.problems.image_name).with_suffix(".vmem")


def _memory_beside(source: Source) -> StoredSource:
    path = _vmem_path(source)
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError as error:
        raise Damage(
            f"was scanned without its RAM, since {path} cannot be opened: {error.strerror}. "
            "Keep both files in one folder, under one name."
        ) from None
    storage = FileStorage(descriptor, os.fstat(descriptor).st_size, source.problems)
    weakref.finalize(storage, os.close, descriptor)
    if not storage.size:
        raise Damage(f"was scanned without its RAM, since {path} is empty. Copy it again.")
    return StoredSource(storage, source.problems)


FORMATS = (Format("vmware", starts_with(*_SIGNATURES), _read, _measure, random_access=True),)
