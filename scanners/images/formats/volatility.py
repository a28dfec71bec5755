# SPDX-License-Identifier: MIT
"""Windows crash dumps and VMware snapshots, whose layout Volatility 3 knows.

This is the one way into keytrace/volatility/, which is optional and has a licence of its own.
"""

import os
import struct
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from keytrace.errors import KeytraceError
from keytrace.scanners.images.format import Format, starts_with
from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.problems import Damage, cut_short
from keytrace.scanners.images.source import FILE_LAYER, Source, StoredSource, stored
from keytrace.scanners.images.storage import FileStorage, Storage, StorageSlice

INSTALL = "Install it with `pip install 'keytrace[volatility]'`"
VMEM_LAYER = "vmem"

_CRASH_HEADER_SIZES = {b"PAGEDUMP": 4096, b"PAGEDU64": 8192}
_BITMAP_SIGNATURES = (b"SDMPDUMP", b"FDMPDUMP")
_SUMMARY = struct.Struct("<32xQ")
"""Up to the offset of the first page."""
_READS_PER_BYTE = 3
_VMWARE = (b"\xd0\xbe\xd2\xbe", b"\xd1\xba\xd1\xba", b"\xd2\xbe\xd2\xbe", b"\xd3\xbe\xd3\xbe")


class _Rationed(Storage):
    """Volatility wraps offsets around at a power of two, and can then read in circles for ever."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._left = _READS_PER_BYTE * storage.size
        self.size = storage.size

    def read_into(self, offset: int, buffer: memoryview) -> None:
        self._left -= len(buffer)
        if self._left < 0:
            raise OverflowError
        self._storage.read_into(offset, buffer)


def _read_crash_dump(source: Source) -> Iterator[Extent]:
    with _asking_volatility(source, "a Windows crash dump"):
        from keytrace.volatility.layers import crash_dump_segments

        segments, is_all_of_ram = crash_dump_segments(
            _Rationed(_crash_header(stored(source).storage))
        )
    if not is_all_of_ram:
        source.problems.report("holds only part of RAM. Have Windows write a complete dump.")
    yield from _lay_out(source, segments, FILE_LAYER)


def _crash_header(dump: Storage) -> Storage:
    """Volatility believes any count, and would take all of RAM for more of the map."""
    size = _CRASH_HEADER_SIZES[bytes(dump.read(0, 8))]
    if (summary := dump.read(size, _SUMMARY.size)).startswith(_BITMAP_SIGNATURES):
        (size,) = _SUMMARY.unpack(summary)
    return StorageSlice(dump, 0, size + _SUMMARY.size)


def _read_snapshot(source: Source) -> Iterator[Extent]:
    """The snapshot has the registers and the map of RAM. RAM itself is in a file beside it."""
    with _asking_volatility(source, "a VMware snapshot"):
        from keytrace.volatility.layers import vmware_segments

        memory = _memory_beside(source)
        segments = vmware_segments(_Rationed(stored(source).storage), memory.storage)
    yield from _lay_out(memory, segments, VMEM_LAYER)
    yield from source.take_rest(FILE_LAYER)


def _measure_snapshot(source: Source) -> int | None:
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


@contextmanager
def _asking_volatility(source: Source, what: str) -> Iterator[None]:
    if not find_spec("volatility3"):
        raise KeytraceError(
            f"{source.problems.image_name} is {what}, which takes Volatility 3 to open. "
            f"{INSTALL}, or scan its bytes as they are with --raw."
        )
    try:
        yield
    except Damage:
        raise
    except Exception as error:
        # Volatility meets a damaged header with whatever error Python happens to raise.
        raise Damage(
            f"is {what} that is damaged, or of a kind that Volatility cannot map "
            f"({type(error).__name__}), so it was scanned as plain bytes."
        ) from error


def _lay_out(
    source: Source, segments: list[tuple[int, int, int]], other_layer: str
) -> Iterator[Extent]:
    """Give every byte of the file once, whatever the map says."""
    missing = []
    for offset, size, address in sorted(segments):
        if offset >= source.position and address + size <= 1 << 64:
            yield from source.take(offset - source.position, source.position, other_layer)
            yield from source.take(size, address)
        else:
            source.problems.report(f"has a damaged map of RAM at {address:#x}. Capture again.")
        if source.position < offset + size:
            missing.append(address)
    yield from source.take_rest(other_layer)
    if missing:
        raise cut_short(f"before all of the RAM at {missing[0]:#x}")


FORMATS = (
    Format(
        "windows-crash",
        starts_with(*_CRASH_HEADER_SIZES),
        _read_crash_dump,
        measure=lambda source: source.size,
        random_access=True,
    ),
    Format("vmware", starts_with(*_VMWARE), _read_snapshot, _measure_snapshot, random_access=True),
)
