# SPDX-License-Identifier: MIT
"""The audit's only way to a machine's files. It opens nothing for writing."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path


class UnreadableError(Exception):
    """What makes a check "unknown"."""


@dataclass(frozen=True)
class Root:
    """Paths are absolute, as on the machine itself."""

    folder: Path

    @contextmanager
    def _reading(self, path: str) -> Iterator[Path]:
        try:
            yield self.folder / path.lstrip("/")
        except OSError as error:
            advice = " (run the audit as root)" if isinstance(error, PermissionError) else ""
            raise UnreadableError(f"cannot read {path}: {error.strerror}{advice}") from None

    def exists(self, path: str) -> bool:
        with self._reading(path) as file:
            # A link whose target was left out of a copy does not show that there is none.
            if file.is_symlink():
                file.stat()
            return file.exists()

    def names(self, path: str) -> list[str]:
        with self._reading(path) as folder:
            return sorted(entry.name for entry in folder.iterdir())

    def names_if_any(self, path: str) -> list[str]:
        return self.names(path) if self.exists(path) else []

    def link(self, path: str) -> str | None:
        with self._reading(path) as file:
            return str(file.readlink()) if file.is_symlink() else None

    def data(self, path: str) -> bytes:
        contents = bytearray()
        with self._reading(path) as file:
            # /dev/kmsg gives a record at a time, and would then wait for the next.
            descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
            try:
                with suppress(BlockingIOError):
                    while piece := os.read(descriptor, 2**16):
                        contents += piece
            finally:
                os.close(descriptor)
        return bytes(contents)

    def text(self, path: str) -> str:
        return self.data(path).decode(errors="replace").strip()

    def text_if_any(self, path: str) -> str | None:
        return self.text(path) if self.exists(path) else None

    def choice(self, path: str) -> str:
        """The one in brackets, from a list such as "s2idle [deep]"."""
        if chosen := re.search(r"\[(\w+)\]", self.text(path)):
            return chosen[1]
        raise UnreadableError(f"{path} marks none of its choices")
