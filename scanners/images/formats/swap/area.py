# SPDX-License-Identifier: MIT
"""One swap area: its header, and what it holds besides its plain bytes.

Specified by `union swap_header` in include/linux/swap.h and by kernel/power/swap.c.
"""

from collections.abc import Iterator

import numpy as np

from keytrace.scanners.images.formats.swap.chunk import PAGE_SIZES
from keytrace.scanners.images.formats.swap.hibernation import Hibernation, SwapHeader
from keytrace.scanners.images.formats.swap.remnants import REMNANT_LAYER, Remnants
from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.problems import Damage, Problems, cut_short
from keytrace.scanners.images.storage import Storage

SIGNATURE_SIZE = 10

_SWAP = (b"SWAPSPACE2", b"SWAP-SPACE")
_OTHER_HIBERNATORS = {b"ULSUSPEND\0": "uswsusp", b"LINHIB0001": "a Linux 2.6 kernel"}
SIGNATURES = (*_SWAP, b"S1SUSPEND\0", *_OTHER_HIBERNATORS)


def find_header(head: bytes) -> SwapHeader | None:
    for page_size in PAGE_SIZES:
        if head[page_size - SIGNATURE_SIZE : page_size] in SIGNATURES:
            return SwapHeader.parse(head[:page_size])
    return None


def has_image(header: SwapHeader) -> bool:
    # Resuming restores the swap signature, but leaves the saved copy of it and all the data.
    return header.signature not in _SWAP or header.saved_signature in _SWAP


def decompress(area: Storage, problems: Problems, starts: np.ndarray) -> Iterator[Extent]:
    """`starts` are the offsets in the area that `find_chunks` gave."""
    header = find_header(bytes(area.read(0, max(PAGE_SIZES))))
    if header is None:
        raise Damage("changed while it was read. Scan it when nothing writes it.")
    if area.size < (declared := header.area_size):
        problems.report(str(cut_short(f"after {area.size:,} of its {declared:,} bytes of swap")))
    image = Hibernation(area, header, problems, resumed=header.signature in _SWAP)
    if writer := _OTHER_HIBERNATORS.get(header.signature):
        problems.report(
            f"holds a hibernation image from {writer}, which keytrace cannot decompress. "
            "Hibernate with the kernel's own writer (echo disk > /sys/power/state)."
        )
    elif has_image(header):
        yield from image.extents()
    unread = np.setdiff1d(starts, image.chunks_read)
    yield from Remnants(problems, REMNANT_LAYER).carve(area.read, unread)
