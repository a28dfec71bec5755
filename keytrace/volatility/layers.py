# SPDX-License-Identifier: LicenseRef-VSL-1.0
"""Volatility's knowledge of where physical memory lies in Windows crash dumps.

Only the map is taken from it. Its own scan drops a chunk that it cannot read, without a word.
"""

from typing import Any

from volatility3.framework import contexts, exceptions, interfaces
from volatility3.framework.layers import crash

from keytrace.scanners.images.segments import Segment
from keytrace.scanners.images.storage import Storage

_BITMAP_DUMP, _LIVE_BITMAP_DUMP = 5, 6
_PAGE = 4096


class _StorageLayer(interfaces.layers.DataLayerInterface):  # type: ignore[misc]
    def __init__(self, context: Any, name: str, storage: Storage) -> None:
        super().__init__(context, name, name)
        self._storage = storage

    @property
    def minimum_address(self) -> int:
        return 0

    @property
    def maximum_address(self) -> int:
        return self._storage.size - 1

    def is_valid(self, offset: int, length: int = 1) -> bool:
        return 0 <= offset <= self._storage.size - length

    def read(self, offset: int, length: int, pad: bool = False) -> bytes:
        if not self.is_valid(offset, length):
            raise exceptions.InvalidAddressException(self.name, offset, "past the end of the file")
        return bytes(self._storage.read(offset, length))

    def write(self, offset: int, data: bytes) -> None:
        raise PermissionError("keytrace never writes to an image")


def crash_dump_segments(dump: Storage) -> tuple[list[Segment], bool]:
    """The segments, and whether Windows meant them to be all of RAM."""
    is_64_bit = dump.read(4, 4) == b"DU64"
    kind = crash.WindowsCrashDump64Layer if is_64_bit else crash.WindowsCrashDump32Layer
    context = contexts.Context()
    context.add_layer(_StorageLayer(context, "file", dump))
    context.config["memory.base_layer"] = "file"
    layer = _with_live_dumps(kind)(context, "memory", "memory")
    # A bitmap's header is signed FDMP in a full dump, and SDMP in a summary.
    signature = dump.read(layer.headerpages * _PAGE, 4)
    return _segments(layer), layer.dump_type != _BITMAP_DUMP or signature == b"FDMP"


def _with_live_dumps(kind: Any) -> Any:
    """A dump of a running kernel has a type of its own, and the layout of any bitmap dump."""

    class Layer(kind):  # type: ignore[misc]
        supported_dumptypes = (*kind.supported_dumptypes, _LIVE_BITMAP_DUMP)

        @property
        def dump_type(self) -> int:
            return _BITMAP_DUMP if self._declared == _LIVE_BITMAP_DUMP else self._declared

        @dump_type.setter
        def dump_type(self, declared: int) -> None:
            self._declared = declared

    return Layer


def _segments(layer: Any) -> list[Segment]:
    if layer.dump_type == _BITMAP_DUMP:
        mapped = layer.mapping(0, layer.maximum_address + 1, ignore_errors=True)
        return [(int(offset), int(size), int(address)) for address, size, offset, *_ in mapped]
    # `mapping` takes the runs to be in order and apart, which those in a header need not be.
    listed = layer.get_header().PhysicalMemoryBlockBuffer
    listed.Run.count = listed.NumberOfRuns
    segments, offset = [], layer.headerpages * _PAGE
    for run in listed.Run:
        segments.append((offset, size := int(run.PageCount) * _PAGE, int(run.BasePage) * _PAGE))
        offset += size
    return segments
