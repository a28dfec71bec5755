# SPDX-License-Identifier: MIT
"""The digest that LiME's `digest=` leaves beside a capture.

It is named `<path>.<algorithm>` and holds bare hex, over the stream before `compress=1`.
"""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.source import BLOCK_SIZE, Source, StoredSource, StreamSource

_ALGORITHMS = ("sha512", "sha384", "sha256", "sha224", "sha1", "md5", "sha3-512", "sha3-256")
_LONGEST_DIGEST_FILE = 4096


def watch_digest(path: str, wrappers: tuple[str, ...], source: Source) -> Iterator[Extent]:
    """Return an empty run of extents, to be walked last, that compares the digest.

    A capture that was compressed afterwards has a new suffix, and its digest the old name.
    """
    if wrappers not in ((), ("zlib",)):
        path = path.rpartition(".")[0]
    for algorithm in _ALGORITHMS:
        digest_file = Path(f"{path}.{algorithm}")
        if path not in ("", "-") and os.access(digest_file, os.F_OK):
            digest = hashlib.new(algorithm.replace("-", "_"), usedforsecurity=False)
            if isinstance(source, StreamSource):
                source.copy_to(digest.update)
            return _compare(digest_file, digest, source)
    return iter(())


def _compare(digest_file: Path, digest: Any, source: Source) -> Iterator[Extent]:
    if isinstance(source, StoredSource):
        for offset in range(0, source.size, BLOCK_SIZE):
            digest.update(source.storage.read(offset, BLOCK_SIZE))
    try:
        with digest_file.open("rb") as file:
            recorded = file.read(_LONGEST_DIGEST_FILE)
    except OSError as error:
        source.problems.report(
            f"cannot be checked against {digest_file}: {error.strerror}. Make that file readable."
        )
        return
    if digest.hexdigest().encode() not in recorded.lower():
        source.problems.report(
            f"does not match its digest in {digest_file}: it was cut or changed after the capture. "
            "Copy or capture it again."
        )
    yield from ()
