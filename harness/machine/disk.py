# SPDX-License-Identifier: MIT
"""A guest's disk, which is a file on the host."""

from dataclasses import dataclass
from pathlib import Path


@dataclass
class Disk:
    device: str
    file: Path
    has_held_swap = False

    def read(self) -> bytes:
        return self.file.read_bytes()

    def write(self, contents: bytes) -> None:
        with self.file.open("r+b") as disk:
            disk.write(contents)
