# SPDX-License-Identifier: MIT
"""Windows crash dumps, whose layout Volatility 3 knows.

This is the one way into keytrace/volatility/, which is optional and has a licence of its own.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from keytrace.errors import KeytraceError
from keytrace.scanners.images.format import Format, starts_with
from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.problems import Damage
from keytrace.scanners.images.segments import lay_out
from keytrace.scanners.images.source import FILE_LAYER, Source, stored
from keytrace.scanners.images.storage import Storage

INSTALL = "Install it with `pip install 'keytrace[volatility]'`"

_CRASH_HEADER_SIZES = {b"PAGEDUMP": 4096, b"PAGEDU64": 8192}
_BITMAP_SIGNATURES = (b"SDMPDUMP", b"FDMPDUMP")
_SUMMARY = struct.Struct("<32xQ")
"""Up to the offset of the first page."""
_READS_PER_BYTE = 3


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
    with _asking_volatility(source):
        from keytrace.volatility.layers import crash_dump_segments

        segments, is_all_of_ram = crash_dump_segments(
            _Rationed(_crash_header(stored(source).storage))
        )
    if not is_all_of_ram:
        source.problems.report("holds only part of RAM. Have Windows write a complete dump.")
    yield from lay_out(source, segments, FILE_LAYER)


def _crash_header(dump: Storage) -> Storage:
    """Volatility believes any count, and would take all of RAM for more of the map."""
    size = _CRASH_HEADER_SIZES[bytes(dump.read(0, 8))]
    if (summary := dump.read(size, _SUMMARY.size)).startswith(_BITMAP_SIGNATURES):
        (size,) = _SUMMARY.unpack(summary)
    return Extent(dump, 0, min(size + _SUMMARY.size, dump.size))


@contextmanager
def _asking_volatility(source: Source) -> Iterator[None]:
    if not find_spec("volatility3"):
        raise KeytraceError(
            f"{source.problems.image_name} is a Windows crash dump, which takes Volatility 3 to "
            f"open. {INSTALL}, or scan its bytes as they are with --raw."
        )
    try:
        yield
    except Exception as error:
        # Volatility meets a damaged header with whatever error Python happens to raise.
        raise Damage(
            f"is a Windows crash dump that is damaged, or of a kind that Volatility cannot map "
            f"({type(error).__name__}), so it was scanned as plain bytes."
        ) from error


FORMATS = (
    Format(
        "windows-crash",
        starts_with(*_CRASH_HEADER_SIZES),
        _read_crash_dump,
        measure=lambda source: source.size,
        random_access=True,
    ),
)
