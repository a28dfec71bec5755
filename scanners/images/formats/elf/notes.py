# SPDX-License-Identifier: MIT
"""What a core's notes say about who wrote it, and about the files that a process had mapped.

NT_FILE is specified at fill_files_note in Linux's fs/binfmt_elf.c.
"""

import struct
from typing import NamedTuple

from keytrace.scanners.images.formats.elf.headers import Segment
from keytrace.scanners.images.source import Source

_NT_FILE = 0x46494C45
_MOST_BYTES = 64 << 20


class MappedFile(NamedTuple):
    start: int
    end: int
    is_deleted: bool
    """As are shared anonymous memory, a memfd and memfd_secret. Its bytes are only in RAM."""
    is_loader: bool


class Notes:
    def __init__(self, order: str, word: str) -> None:
        self._header = struct.Struct(f"{order}3I")
        self._mapping = struct.Struct(f"{order}3{word}")
        self.owners: set[bytes] = set()
        self.files: list[MappedFile] = []

    def read(self, source: Source, segment: Segment) -> None:
        """Look at the segment that the source has come to, without moving on."""
        if source.position != segment.offset:
            return
        notes, at = source.peek(min(segment.size, _MOST_BYTES)), 0
        while at + self._header.size <= len(notes):
            name_size, size, kind = self._header.unpack_from(notes, at)
            if not name_size:
                return
            name_at = at + self._header.size
            start = name_at + name_size + -name_size % 4
            self.owners.add(owner := bytes(notes[name_at:start]).rstrip(b"\0"))
            if (owner, kind) == (b"CORE", _NT_FILE):
                self._read_files(notes[start : start + size])
            at = start + size + -size % 4

    def _read_files(self, note: bytearray) -> None:
        """A count and a page size, then three words for each mapping, and then their names."""
        entry = self._mapping
        if len(note) < entry.size:
            return
        table = 2 * entry.size // 3
        names = table + entry.unpack_from(note)[0] * entry.size
        if names <= len(note):
            mappings = zip(
                entry.iter_unpack(note[table:names]), note[names:].split(b"\0"), strict=False
            )
            self.files += (
                MappedFile(start, end, name.endswith(b" (deleted)"), b"/ld-linux" in name)
                for (start, end, _), name in mappings
            )
