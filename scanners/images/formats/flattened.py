# SPDX-License-Identifier: MIT
"""makedumpfile's flattened form, which QEMU also writes: a log of the writes that make up a dump.

Specified by `struct makedumpfile_header` and `struct makedumpfile_data_header` in makedumpfile.h:
a 4 KiB header, then a big-endian offset and size before each write, and -1 for both at the end.
"""

import struct
from array import array

import numpy as np

from keytrace.errors import KeytraceError
from keytrace.scanners.images.format import Wrapper, nearly, starts_with
from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.limits import PartCount
from keytrace.scanners.images.problems import cut_short
from keytrace.scanners.images.source import Source, StoredSource, stored
from keytrace.scanners.images.storage import Storage

MAX_WRITES = 5_000_000
"""QEMU writes 16 KiB at a time, so this is about 70 GiB after compression."""
MAX_OVERLAPPING = 10_000
"""Only headers and bitmaps are written more than once."""

_NAME, _SIGNATURE = "flattened", b"makedumpfile\0"
_CONTENTS = (b"KDUMP   ", b"\x7fELF")
_HEADER_SIZE = 4096
_RECORD = struct.Struct(">qq")
_END = (-1, -1)
_MOST_UNWRITTEN = 1 << 30


def _unwrap(source: Source) -> Source:
    log = stored(source)
    replay = _Replay(log.storage, _index(log))
    overlapping = replay.overlapping_writes()
    if len(overlapping) > MAX_OVERLAPPING:
        raise _too_many(log, f"{MAX_OVERLAPPING:,} overlapping")
    # A damaged offset can lay one write over another, and leave no other trace.
    log.set_aside = [
        Extent(log.storage, at, size, at, _NAME) for at, size in overlapping.tolist() if size
    ]
    if not replay.read(0, max(map(len, _CONTENTS))).startswith(_CONTENTS):
        log.problems.report("has lost the header of the dump inside it. Dump it again.")
    return StoredSource(replay, source.problems)


def _too_many(log: Source, how_many: str) -> KeytraceError:
    return KeytraceError(
        f"{log.problems.image_name} has more than {how_many} flattened records. "
        "Rearrange it with `makedumpfile -R` and scan the result."
    )


def _index(log: StoredSource) -> list[np.ndarray]:
    """Return each write's offset in the dump, its size, and its position in the log."""
    offsets, sizes, positions = array("q"), array("I"), array("q")
    log.read(_HEADER_SIZE)
    parts = PartCount(log.problems, "records")
    while len(record := log.peek(_RECORD.size)) == _RECORD.size:
        offset, size = _RECORD.unpack(record)
        if (offset, size) == _END:
            log.skip(_RECORD.size)
            break
        if not (0 <= offset <= log.size + _MOST_UNWRITTEN and 0 < size < 1 << 32):
            log.problems.report(f"has a damaged record at offset {log.position:#x}. Dump it again.")
            break
        if len(offsets) == MAX_WRITES:
            raise _too_many(log, f"{MAX_WRITES:,}")
        log.skip(_RECORD.size)
        size = min(size, log.size - log.position)
        parts.add(size)
        offsets.append(offset)
        sizes.append(size)
        positions.append(log.position)
        log.skip(size)
    else:
        log.problems.report(str(cut_short("before the end mark of its flattened dump")))
    return [np.asarray(column) for column in (offsets, sizes, positions)]


class _Replay(Storage):
    """The dump that `makedumpfile -R` would write."""

    def __init__(self, log: Storage, columns: list[np.ndarray]) -> None:
        self._log = log
        order = np.argsort(columns[0], kind="stable")
        for column in columns:
            column[:] = column[order]
        del order
        self._offsets, self._sizes, self._positions = columns
        self._reach = self._offsets + self._sizes
        np.maximum.accumulate(self._reach, out=self._reach)
        self.size = int(self._reach.max(initial=0))

    def overlapping_writes(self) -> np.ndarray:
        """The position and size of each write that shares bytes with another."""
        shares = self._offsets[1:] < self._reach[:-1]
        chosen = np.flatnonzero(np.append(shares, False) | np.insert(shares, 0, False))
        return np.column_stack((self._positions[chosen], self._sizes[chosen]))

    def read_into(self, offset: int, buffer: memoryview) -> None:
        buffer[:] = bytes(len(buffer))
        end = offset + len(buffer)
        near = slice(self._reach.searchsorted(offset, "right"), self._offsets.searchsorted(end))
        # In the order of the log, since makedumpfile writes its headers more than once.
        for index in near.start + np.argsort(self._positions[near]):
            position, start = self._positions.item(index), self._offsets.item(index)
            low, high = max(start, offset), min(start + self._sizes.item(index), end)
            if low < high:
                self._log.read_into(position + low - start, buffer[low - offset : high - offset])


FORMATS = (
    Wrapper(
        _NAME, starts_with(_SIGNATURE), _unwrap, random_access=True, resembles=nearly(_SIGNATURE)
    ),
)
