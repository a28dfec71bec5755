# SPDX-License-Identifier: MIT
"""Files that may hold keys."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from keytrace.errors import KeytraceError


@contextmanager
def new_private_file(path: Path) -> Iterator[BinaryIO]:
    """For its owner alone. Part of an image would pass for a whole one, so a failure removes it."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise KeytraceError(
            f"{path} exists already, and keytrace never replaces it. Name a new file."
        ) from None
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
    except BaseException:
        path.unlink()
        raise
