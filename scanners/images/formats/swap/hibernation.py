# SPDX-License-Identifier: MIT
"""The pages of a 64-bit Linux hibernation image, at their physical addresses.

Specified by kernel/power/swap.c, kernel/power/snapshot.c and `struct swsusp_info` in
kernel/power/power.h. The swap header points at a chain of map pages, which list the image's swap
pages in order. The first is `swsusp_info`. The rest, once decompressed, are a list of page frame
numbers and then the pages themselves.
"""

import struct
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from keytrace.scanners.images import codecs
from keytrace.scanners.images.formats.swap import chunk
from keytrace.scanners.images.formats.swap.crc import ChunkedCrc
from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.problems import Damage, Problems
from keytrace.scanners.images.runs import consecutive_runs
from keytrace.scanners.images.storage import DecodedStorage, Storage

HIBERNATION_LAYER = "hibernation"

_SF_NOCOMPRESS_MODE = 2
_SF_CRC32_MODE = 4
_SF_COMPRESSION_ALG_LZ4 = 16
_BM_END_OF_MAP = -1

_LAST_PAGE = struct.Struct("<1028xI")
_SWSUSP_HEADER = struct.Struct("<IQI10s10s")
_SWSUSP_INFO = struct.Struct("<416xQQQ")


@dataclass(frozen=True)
class SwapHeader:
    page_size: int
    last_page: int
    crc32: int
    first_map_page: int
    flags: int
    saved_signature: bytes
    signature: bytes

    @property
    def area_size(self) -> int:
        return (self.last_page + 1) * self.page_size

    @classmethod
    def parse(cls, page: bytes) -> Self:
        (last_page,) = _LAST_PAGE.unpack_from(page)
        return cls(len(page), last_page, *_SWSUSP_HEADER.unpack(page[-_SWSUSP_HEADER.size :]))


class Hibernation:
    def __init__(
        self, area: Storage, header: SwapHeader, problems: Problems, *, resumed: bool
    ) -> None:
        self._area = area
        self._header = header
        self._problems = problems
        self._resumed = resumed
        self._page_size = header.page_size
        self._chunk_size = chunk.CHUNK_PAGES * header.page_size
        self._compressed = not header.flags & _SF_NOCOMPRESS_MODE
        self._swap_pages = array("I")
        self._chunk_starts = array("I", [1])
        """Where each chunk starts in `_swap_pages`, and where the last one ends."""
        self._size = 0
        self._given = 0
        self._crc = ChunkedCrc()

    @property
    def chunks_read(self) -> list[int]:
        """The offset in the area of each chunk that `extents` has covered."""
        count = -(-self._given // self._chunk_size)
        return [self._swap_pages[start] * self._page_size for start in self._chunk_starts[:count]]

    def extents(self) -> Iterator[Extent]:
        try:
            self._read_map()
            frame_pages = self._read_info()
            yield from self._pages(frame_pages, self._index_chunks())
        except Damage as damage:
            self._report(str(damage))

    def _report(self, cause: str) -> None:
        if self._resumed:
            self._problems.report(
                "holds an old hibernation image that can no longer be read in full, as happens "
                "once swap is used again. Scan it before resuming, or wipe the swap area."
            )
        else:
            self._problems.report(
                f"holds a damaged hibernation image: {cause}. Copy the whole swap partition again."
            )

    def _read_map(self) -> None:
        """Follow the chain as far as it is valid. What is missing shows when it is needed."""
        page_count = min(self._area.size // self._page_size, 1 << 32)
        map_page, visited = self._header.first_map_page, set()
        while 0 < map_page < page_count and map_page not in visited:
            visited.add(map_page)
            page = chunk.read_pages(self._area, [map_page], self._page_size)
            words = np.frombuffer(page, "<u8")
            entries, map_page = words[:-1], int(words[-1])
            valid = _before_first(entries, (entries == 0) | (entries >= page_count))
            self._swap_pages.frombytes(valid.astype(np.uint32).tobytes())
            if len(valid) < len(entries) or len(self._swap_pages) > page_count:
                return

    def _read_info(self) -> int:
        """Return how many pages the frame list takes."""
        if not self._swap_pages:
            raise Damage("its page map is missing")
        info = chunk.read_pages(self._area, self._swap_pages[:1], self._page_size)
        image_pages, pages, size = _SWSUSP_INFO.unpack_from(info)
        if size != pages * self._page_size or not 0 < image_pages < pages - 1:
            raise Damage("its first page is not what a 64-bit kernel writes")
        self._size = size - self._page_size
        return int(pages - 1 - image_pages)

    def _index_chunks(self) -> int:
        """Return how many bytes the chunks that are present expand to."""
        present = 0
        while present < self._size:
            start = self._chunk_starts[-1]
            count = self._pages_of_chunk(start, min(self._chunk_size, self._size - present))
            if not count or start + count > len(self._swap_pages):
                self._report(f"only {present:,} of its {self._size:,} bytes are there")
                return present
            self._chunk_starts.append(start + count)
            present += self._chunk_size
        return self._size

    def _pages_of_chunk(self, start: int, size: int) -> int | None:
        if not self._compressed:
            return size // self._page_size
        if start == len(self._swap_pages):
            return None
        field = self._area.read(self._swap_pages[start] * self._page_size, chunk.LENGTH_SIZE)
        length = int.from_bytes(field, "little")
        if not 0 < length <= chunk.longest_chunk(self._page_size):
            return None
        return chunk.pages_for(length, self._page_size)

    def _pages(self, frame_pages: int, present: int) -> Iterator[Extent]:
        page_size = self._page_size
        contents = DecodedStorage(present, self._chunk_size, self._decode)
        list_size = start = frame_pages * page_size
        for offset in range(0, min(list_size, present), self._chunk_size):
            listed = contents.read(offset, min(self._chunk_size, list_size - offset))
            frames = np.frombuffer(listed, "<i8")
            frames = _before_first(frames, frames == _BM_END_OF_MAP)
            frames = frames[frames >= 0]  # Bit 63 marks a page of zeros, which is left out.
            if np.any(np.diff(frames) <= 0) or np.any(frames >= (1 << 63) // page_size):
                raise Damage("its list of page frames is out of order")
            for frame, count in consecutive_runs(frames):
                if (size := min(count * page_size, present - start)) <= 0:
                    break
                yield Extent(contents, start, size, frame * page_size, HIBERNATION_LAYER)
                self._given = start = start + size
        if start < present:
            raise Damage("it has more pages than page frames")

    def _decode(self, index: int) -> bytes | bytearray:
        pages = self._swap_pages[self._chunk_starts[index] : self._chunk_starts[index + 1]]
        stored = chunk.read_pages(self._area, pages, self._page_size)
        if not self._compressed:
            return stored
        size = min(self._chunk_size, self._size - index * self._chunk_size)
        codec = codecs.lz4 if self._header.flags & _SF_COMPRESSION_ALG_LZ4 else codecs.lzo
        data = codec(chunk.compressed_data(stored), size)
        if data is None or len(data) != size:
            self._report(f"the chunk in swap page {pages[0]:,} does not decompress")
            return bytes(size)
        if self._header.flags & _SF_CRC32_MODE:
            self._crc.add(index, data)
            complete = self._crc.chunks_joined * self._chunk_size >= self._size
            if complete and self._crc.value != self._header.crc32:
                self._report("its CRC32 does not match")
        return data


def _before_first(values: np.ndarray, stop: np.ndarray) -> np.ndarray:
    return values[: stop.argmax()] if stop.any() else values
