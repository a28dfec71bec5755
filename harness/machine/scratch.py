# SPDX-License-Identifier: MIT
"""A guest's disks and dumps, which can hold keys."""

import os
import tempfile
from pathlib import Path
from typing import Self


class ScratchFile:
    """A private file with no name, so that not even SIGKILL can leave it behind.

    What QEMU's monitor saves goes `in_memory`, since it reports a full disk as "an IO error".
    """

    def __init__(self, size: int = 0, *, in_memory: bool = False) -> None:
        # Left to itself, tempfile passes over a TMPDIR that is full, and puts keys on another disk.
        folder = os.environ.get("TMPDIR") or None
        self.file = (
            os.fdopen(os.memfd_create("keytrace"), "r+b", buffering=0)
            if in_memory
            else tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
        )
        self.file.truncate(size)

    @property
    def path(self) -> Path:
        """How this user's other processes can open it, for as long as we hold it."""
        return Path(f"/proc/{os.getpid()}/fd/{self.file.fileno()}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()
