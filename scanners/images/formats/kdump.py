# SPDX-License-Identifier: MIT
"""The kdump-compressed format of makedumpfile and QEMU, from little-endian machines.

Specified in makedumpfile's IMPLEMENTATION and diskdump_mod.h. In blocks of one page: a header, a
sub-header with the ELF notes, and two bitmaps. Then come one descriptor for each bit set in the
second bitmap, and the pages, each compressed on its own.
"""

import struct
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from keytrace.scanners.images import codecs
from keytrace.scanners.images.format import Format, nearly, starts_with
from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.problems import Damage, Problems, cut_short
from keytrace.scanners.images.runs import consecutive_runs
from keytrace.scanners.images.source import FILE_LAYER, Source, StoredSource, stored
from keytrace.scanners.images.storage import DecodedStorage, Storage

_SIGNATURE = b"KDUMP   "
# From `status` on, and from `dump_level` on. The size of a long moves both.
_HEADERS_64 = (struct.Struct("<424xIIII"), struct.Struct("<8xII"))
_HEADERS_32 = (struct.Struct("<412xIIII"), struct.Struct("<4xII"))
_PAGE_SIZES = (1024, 4096, 8192, 16384, 65536)
_DESCRIPTOR = np.dtype([("offset", "<u8"), ("size", "<u4"), ("flags", "<u4"), ("unused", "<u8")])
_CODECS = {0x1: codecs.deflate, 0x2: codecs.lzo, 0x4: codecs.snappy, 0x20: codecs.zstd}
_DUMP_DH_COMPRESSED_INCOMPLETE = 0x8
_DL_EXCLUDE_ZERO = 0x1

_BITMAP_STEP = 4096
_DECODED_SIZE = 256 << 10


class _Header(NamedTuple):
    status: int
    page_size: int
    sub_header_blocks: int
    bitmap_blocks: int
    dump_level: int
    split: int

    @property
    def bitmaps(self) -> int:
        return (1 + self.sub_header_blocks) * self.page_size

    @property
    def descriptors(self) -> int:
        return self.bitmaps + self.bitmap_blocks * self.page_size


def _read_header(dump: Storage) -> _Header:
    for main, sub in (_HEADERS_64, _HEADERS_32):
        fields = main.unpack(dump.read(0, main.size).ljust(main.size, b"\0"))
        if (page_size := fields[1]) in _PAGE_SIZES:
            more = sub.unpack(dump.read(page_size, sub.size).ljust(sub.size, b"\0"))
            header = _Header(*fields, *more)
            if header.descriptors > dump.size:
                raise cut_short("before its first page")
            if header.bitmap_blocks:
                return header
    raise Damage(
        "has a kdump header that is damaged or big-endian, so its pages were not decompressed. "
        "Dump it as ELF instead."
    )


def _read(source: Source) -> Iterator[Extent]:
    dump, problems = stored(source).storage, source.problems
    header = _read_header(dump)
    if header.split:
        raise Damage(
            "is one part of a split dump. Join the parts with `makedumpfile --reassemble`."
        )
    if header.status & _DUMP_DH_COMPRESSED_INCOMPLETE:
        problems.report(str(cut_short("with makedumpfile's mark of an incomplete dump")))
    if header.dump_level & ~_DL_EXCLUDE_ZERO:
        problems.report(
            f"was filtered at dump level {header.dump_level}, which drops pages that can hold "
            "keys. Dump it again with `-d 1`."
        )
    yield from source.take(header.bitmaps, 0, FILE_LAYER)
    yield from _pages(stored(source), header)


def _pages(source: StoredSource, header: _Header) -> Iterator[Extent]:
    """Leave the source after the last byte that a descriptor accounts for."""
    dump, page_size = source.storage, header.page_size
    table = source.position = header.descriptors
    stored_pages = _StoredPages(source)
    for frames in _dumped_frames(dump, header):
        listed = dump.read(table, len(frames) * _DESCRIPTOR.itemsize)
        table += len(listed)
        descriptors = np.frombuffer(listed, _DESCRIPTOR, len(listed) // _DESCRIPTOR.itemsize)
        ends = np.minimum(descriptors["offset"], dump.size) + descriptors["size"]
        written = (descriptors["size"] > 0) & (ends <= dump.size)
        stored_pages.add(descriptors["offset"][written], ends[written])
        present, descriptors = frames[: len(written)][written], descriptors[written]
        decode = partial(_decode, dump, source.problems, page_size, present, descriptors)
        pages = DecodedStorage(len(present) * page_size, _DECODED_SIZE, decode)
        start = 0
        for frame, count in consecutive_runs(present):
            yield Extent(pages, start, count * page_size, frame * page_size)
            start += count * page_size
        if len(present) < len(frames):
            source.problems.report(str(cut_short("before all the pages that its bitmap lists")))
    stored_pages.finish(table)


class _StoredPages:
    """Pages are written one after another, so bytes between two are a page that is lost."""

    def __init__(self, source: StoredSource) -> None:
        self._source = source
        self._first: int | None = None
        self._reach = 0
        self._has_stray_bytes = False

    def add(self, offsets: np.ndarray, ends: np.ndarray) -> None:
        if not len(offsets):
            return
        if self._first is None:
            self._first = self._reach = int(offsets[0])
        reach = np.maximum.accumulate(np.insert(ends, 0, self._reach))
        for index in np.flatnonzero(offsets > reach[:-1]):
            self._check_gap(int(reach[index]), int(offsets[index]))
        self._reach = int(reach[-1])

    def finish(self, table_end: int) -> None:
        self._check_gap(table_end, self._first or 0)
        self._source.position = max(table_end, self._reach)
        if self._has_stray_bytes or self._first is None:
            self._source.problems.report(
                "has a damaged list of pages, which leaves some out. Copy or dump it again."
            )

    def _check_gap(self, start: int, end: int) -> None:
        self._has_stray_bytes = self._has_stray_bytes or not self._source.storage.is_blank(
            start, end
        )


def _dumped_frames(dump: Storage, header: _Header) -> Iterator[np.ndarray]:
    start = (header.bitmaps + header.descriptors) // 2
    for offset in range(start, header.descriptors, _BITMAP_STEP):
        bits = np.frombuffer(dump.read(offset, min(_BITMAP_STEP, header.descriptors - offset)), "B")
        if bits.any():
            yield np.flatnonzero(np.unpackbits(bits, bitorder="little")) + (offset - start) * 8


def _decode(
    dump: Storage,
    problems: Problems,
    page_size: int,
    frames: np.ndarray,
    descriptors: np.ndarray,
    index: int,
) -> bytes:
    count = _DECODED_SIZE // page_size
    block = slice(index * count, (index + 1) * count)
    entries = descriptors[block].tolist()
    # One read serves all pages but the page of zeros, which is stored once, far from here.
    offsets = descriptors["offset"][block]
    last = int(offsets.max())
    start = int(offsets[offsets >= max(last - _DECODED_SIZE, 0)].min())
    nearby = memoryview(dump.read(start, last + page_size - start))
    pages: dict[tuple[int, ...], codecs.Block] = {}
    for frame, entry in zip(frames[block].tolist(), entries, strict=True):
        if entry in pages:
            continue
        offset, size, flags, _ = entry
        size = size if size <= page_size else 0
        data = nearby[offset - start :][:size] if offset >= start else dump.read(offset, size)
        page = _CODECS[flags](data, page_size) if flags in _CODECS else None if flags else data
        if page is None or len(page) != page_size:
            problems.report(f"has a damaged page at {frame * page_size:#x}. Copy or dump it again.")
            page = bytes(page_size)
        pages[entry] = page
    return b"".join(map(pages.__getitem__, entries))


FORMATS = (
    Format(
        "kdump", starts_with(_SIGNATURE), _read, random_access=True, resembles=nearly(_SIGNATURE)
    ),
)
