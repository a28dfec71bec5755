# SPDX-License-Identifier: MIT
"""Evidence that the user asked to keep."""

import io
import shutil
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from keytrace.errors import KeytraceError
from keytrace.model.secret import Secret
from keytrace.private_file import new_private_file


@dataclass
class KeptEvidence:
    """One cell's files under the output folder, readable by their owner alone."""

    out: Path
    folder: Path
    """Relative to `out`."""
    users_values: Collection[bytes] = field(repr=False)
    names: list[str] = field(default_factory=list)

    def keep_image(self, checkpoint: str, path: Path) -> None:
        with path.open("rb") as image:
            suffix = "elf" if image.peek().startswith(b"\x7fELF") else "img"
            self._keep(f"{checkpoint}.{suffix}", image)

    def keep_secrets(self, secrets: Iterable[Secret]) -> None:
        """A dump is no use without its keys, but the user's own key is never copied."""
        for secret in secrets:
            if secret.value not in self.users_values:
                self.keep_bytes(f"{secret.name}.key", f"{secret.value.hex()}\n".encode())

    def keep_bytes(self, name: str, contents: bytes) -> None:
        self._keep(name, io.BytesIO(contents))

    def _keep(self, name: str, contents: BinaryIO) -> None:
        path = self.out / self.folder / name
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # An older file would keep its own mode.
            path.unlink(missing_ok=True)
            with new_private_file(path) as copy:
                shutil.copyfileobj(contents, copy, 2**20)
        except OSError as error:
            raise KeytraceError(f"could not keep {path}: {error.strerror}.") from None
        self.names.append(str(self.folder / name))
