# SPDX-License-Identifier: MIT
"""A run's own files: disks and dumps, which can hold keys, and its folder of results."""

import fcntl
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

log = logging.getLogger(__name__)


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


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Runs that share a folder take turns, or each would write over the other's results."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            log.info("waiting for another keytrace that writes to %s; see --out", folder)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
