# SPDX-License-Identifier: MIT
"""The RAM in an image, a few pages at a time."""

from collections.abc import Iterator

import numpy as np

from keytrace.scanners.decay.pattern import PAGE
from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.engine.pipeline import Progress
from keytrace.scanners.images import Extent, Image

_BLOCK = 1 << 20
# The other layers hold registers and the like.
_RAM_LAYERS = ("", "virtual")


def ram_blocks(
    image: Image, progress: Progress | None
) -> Iterator[tuple[Extent, int, Array, slice]]:
    """The extent, the first page frame, the bytes of whole pages, and the part that was read."""
    done = 0
    for extent in image.extents:
        address, end = extent.address, extent.address + extent.size
        while address < end and extent.layer in _RAM_LAYERS:
            frame, lead = divmod(address, PAGE)
            read = slice(lead, min(_BLOCK, lead + end - address))
            data = np.zeros(read.stop + -read.stop % PAGE, np.uint8)
            extent.read_into(address - extent.address, data.data[read])
            yield extent, frame, data, read
            address, done = address + read.stop - lead, done + read.stop - lead
            if progress:
                progress(done, image.size)
