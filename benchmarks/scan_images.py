# SPDX-License-Identifier: MIT
"""The images that the scan benchmarks run on."""

import os
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np

import keytrace
from keytrace.scanners.images import Image
from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.problems import Problems
from keytrace.scanners.images.storage import FileStorage

PAGE = 4096
RUN = 16 * PAGE
"""Zeros, random bytes and real files alternate in runs of this size."""

_REAL_FILES = ("/usr/bin", "/usr/include", "/usr/share", "/usr/lib")
_MAX_PER_FILE = 32 << 20


def _real_runs() -> Iterator[bytes]:
    """This machine's binaries and text, taken in a fixed random order, again and again."""
    paths = sorted(
        path
        for top in _REAL_FILES
        for folder, _, names in os.walk(top)
        for name in names
        if not (path := Path(folder, name)).is_symlink() and os.access(path, os.R_OK)
    )
    pending = b""
    for index in cycle(np.random.default_rng(0).permutation(len(paths))):
        with paths[index].open("rb") as file:
            pending += file.read(_MAX_PER_FILE)
        whole = len(pending) - len(pending) % RUN
        yield from (pending[start : start + RUN] for start in range(0, whole, RUN))
        pending = pending[whole:]


def write_mixed(path: Path, size: int) -> None:
    """30% zero pages, 15% random bytes, and the rest real binaries and text."""
    random, real = np.random.default_rng(1), _real_runs()
    with path.open("wb") as file:
        for draw in random.random(size // RUN):
            file.write(
                bytes(RUN) if draw < 0.3 else random.bytes(RUN) if draw < 0.45 else next(real)
            )


def write_repeated(path: Path, size: int, unit: bytes) -> None:
    block = unit * -(-(16 << 20) // len(unit))
    with path.open("wb") as file:
        for start in range(0, size, len(block)):
            file.write(block[: size - start])


def unevenly(content: bytes) -> bytes:
    """Copies with up to 15 random bytes between them, so that no short stretch repeats."""
    random = np.random.default_rng(4)
    return b"".join(content + random.bytes(gap) for gap in random.integers(16, size=50_000))


def scan_tenfold(path: str, key_file: str) -> None:
    """Scan an image at ten consecutive addresses, which is ten times the work from one cache."""
    size = Path(path).stat().st_size
    with Path(path).open("rb") as file:
        problems = Problems(path)
        storage = FileStorage(file.fileno(), size, problems)
        extents = (Extent(storage, 0, size, copy * size) for copy in range(10))
        image = Image(path, "raw", extents, 10 * size, problems.messages)
        result = keytrace.scan(image, [keytrace.read_key_file(key_file)])
    if result.verdict != "clean":
        raise SystemExit(result.reason)
