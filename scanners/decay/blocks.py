# SPDX-License-Identifier: MIT
"""The RAM in an image, a few pages at a time."""

from collections.abc import Iterator

import numpy as np

from keytrace.scanners.decay.pattern import PAGE
from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.images import Extent, Image

_BLOCK = 1 << 20
# The other layers hold registers and the like.
_RAM_LAYERS = ("", "virtual")


def ram_extents(image: Image) -> Iterator[Extent]:
    return (extent for extent in image.extents if extent.layer in _RAM_LAYERS)


def blocks(extent: Extent) -> Iterator[tuple[int, Array, slice]]:
    """The first page frame, the bytes of whole pages, and the part of them that was read."""
    address, end = extent.address, extent.address + extent.size
    while address < end:
        frame, lead = divmod(address, PAGE)
        read = slice(lead, min(_BLOCK, lead + end - address))
        data = np.zeros(read.stop + -read.stop % PAGE, np.uint8)
        extent.read_into(address - extent.address, data.data[read])
        yield frame, data, read
        address += read.stop - lead
