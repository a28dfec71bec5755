# SPDX-License-Identifier: MIT
"""Finds copies of key registers that each hold too little of the key to stand out alone."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from keytrace.scanners.images import Image

# With 16 bits in each, even a table that lists every value in order has five so close for
# fewer than one key in ten million.
CONVINCING, WITHIN = 5, 1024
CHUNK = 2**20


@dataclass(frozen=True)
class Cluster:
    layer: str
    address: int
    length: int
    pieces: int


def register_copies(image: Image, values: Collection[int]) -> Iterator[Cluster]:
    """Where several of these 32-bit values lie close together, in any order and spacing."""
    wanted = np.array(sorted(set(values)), "<u4")
    unused_bits = ~np.bitwise_or.reduce(wanted)
    buffer = np.empty(CHUNK + 3, np.uint8)
    near: dict[int, tuple[str, int]] = {}
    for extent in image.extents:
        for offset in range(0, extent.size - 3, CHUNK):
            size = min(len(buffer), extent.size - offset)
            extent.read_into(offset, buffer.data[:size])
            if not buffer[:size].any():
                continue
            words = np.ndarray(size - 3, "<u4", buffer, strides=(1,))
            fitting = np.flatnonzero((words & unused_bits == 0) & (words != 0))
            for at in fitting[np.isin(words[fitting], wanted)].tolist():
                layer, address = extent.layer, extent.address + offset + at
                near = {
                    value: place
                    for value, place in near.items()
                    if place[0] == layer and 0 < address - place[1] < WITHIN
                }
                near[int(words[at])] = layer, address
                if len(near) == CONVINCING:
                    _, start = min(near.values())
                    yield Cluster(layer, start, address + 4 - start, len(near))
                    near = {}
