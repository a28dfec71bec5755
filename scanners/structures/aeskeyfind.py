# SPDX-License-Identifier: MIT
"""Runs Debian's aeskeyfind, unchanged, as a second opinion that shares no matcher with ours."""

import hashlib
import os
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from keytrace.errors import KeytraceError
from keytrace.scanners.images import open_image

PAGE = 4096
OVERLAP = 256  # longer than any AES schedule
CHUNK = 256 * PAGE
# These two bound the memory that a large image takes.
PAGES_AT_ONCE, MOST_REMEMBERED = 2**12, 2**20


class Aeskeyfind:
    """It is slow, and dumps are much alike, so it is not shown again what it found nothing in.

    Images are cut into overlapping pages, such that any schedule lies whole in one of them.
    """

    def __init__(self) -> None:
        self._barren: set[bytes] = set()

    def keys_in(self, path: Path) -> set[bytes]:
        """The keys that it recovers from any layer of an image."""
        keys: set[bytes] = set()
        pages: dict[bytes, bytes] = {}
        for page in _pages(path):
            digest = hashlib.sha256(page).digest()
            if digest not in self._barren:
                pages[digest] = page
            if len(pages) == PAGES_AT_ONCE:
                keys |= self._search(pages)
                pages = {}
        return keys | self._search(pages)

    def _search(self, pages: dict[bytes, bytes]) -> set[bytes]:
        keys = _run(pages.values())
        if len(self._barren) < MOST_REMEMBERED:
            # It prints a key as it lies in the image, without mending it.
            self._barren.update(
                digest for digest, page in pages.items() if not any(key in page for key in keys)
            )
        return keys


def _pages(path: Path) -> Iterator[bytes]:
    """Each page with the end of the one before it, unless all of that is zero."""
    buffer = np.zeros(OVERLAP + CHUNK, np.uint8)
    with open_image(path) as image:
        for extent in image.extents:
            for offset in range(0, extent.size, CHUNK):
                size = min(CHUNK, extent.size - offset)
                extent.read_into(offset, buffer.data[OVERLAP : OVERLAP + size])
                buffer[OVERLAP + size :] = 0
                used = buffer.view(np.uint64).reshape(-1, OVERLAP // 8).max(axis=1) != 0
                step = PAGE // OVERLAP
                for page in np.flatnonzero(used[:-1:step] | used[1:].reshape(-1, step).any(axis=1)):
                    yield buffer[page * PAGE :][: OVERLAP + PAGE].tobytes()
                buffer[:OVERLAP] = buffer[size : size + OVERLAP]


def _run(pages: Iterable[bytes]) -> set[bytes]:
    with os.fdopen(os.memfd_create("keytrace"), "wb") as file:
        # It misses a schedule at the very end of a file.
        file.writelines([*pages, bytes(OVERLAP)])
        file.flush()
        done = subprocess.run(
            ["aeskeyfind", "-q", f"/proc/{os.getpid()}/fd/{file.fileno()}"],
            capture_output=True,
            text=True,
            start_new_session=True,
        )
    if done.returncode:
        raise KeytraceError(f"aeskeyfind ended with status {done.returncode}: {done.stderr}")
    return {bytes.fromhex(line) for line in done.stdout.split()}
