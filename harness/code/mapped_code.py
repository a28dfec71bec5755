# SPDX-License-Identifier: MIT
"""The host's files behind the code that a guest's process runs."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.elffile import ELFFile

EXECUTABLE_MAPPING = re.compile(r"^(\w+)-(\w+) r.xp (\w+) \S+ \d+ +(/.*)$", re.MULTILINE)


@dataclass(frozen=True)
class MappedCode:
    binary: Path
    extent: range
    file_offset: int

    def link_address(self, address: int) -> int:
        """The address that the file's own symbols give to this one."""
        offset = address - self.extent.start + self.file_offset
        with self.binary.open("rb") as file:
            for segment in ELFFile(file).iter_segments("PT_LOAD"):
                if 0 <= offset - segment["p_offset"] < segment["p_filesz"]:
                    return int(offset - segment["p_offset"] + segment["p_vaddr"])
        return offset


def mapped_code(maps: str, files: Collection[Path]) -> Iterator[MappedCode]:
    """From /proc/PID/maps. Only `files` are opened, whatever the guest names."""
    for start, end, offset, name in EXECUTABLE_MAPPING.findall(maps):
        if Path(name) in files:
            yield MappedCode(Path(name), range(int(start, 16), int(end, 16)), int(offset, 16))
