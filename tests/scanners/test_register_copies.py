# SPDX-License-Identifier: MIT
"""Key registers of 16 useful bits each, copied to memory."""

import random
import struct

import numpy as np
import pytest

from keytrace.scanners.images import image_from_bytes
from keytrace.scanners.known.register_copies import CHUNK, register_copies


def registers(seed):
    return [piece << 12 for piece in random.Random(seed).sample(range(1, 2**16), 8)]


def found_in(memory, values):
    return list(register_copies(image_from_bytes(bytes(memory), "memory"), values))


@pytest.mark.parametrize("stride", [4, 8, 13, 32, 200])
@pytest.mark.parametrize("start", [0, 4099, CHUNK - 2, CHUNK - 17])
def test_copies_are_found_at_any_stride_and_across_chunks(start, stride):
    values, memory = registers(start + stride), bytearray(CHUNK + 4096 * 2)
    for index, value in enumerate(values):
        struct.pack_into("<I", memory, start + stride * index, value)
    assert [found.address for found in found_in(memory, values)] == [start]


def test_table_of_every_page_address_is_no_copy():
    in_order = np.arange(2**16, dtype="<u4") << 12
    memory = in_order.tobytes() + np.random.default_rng(1).permutation(in_order).tobytes()
    assert [seed for seed in range(100) if found_in(memory, registers(seed))] == []


def test_one_register_saved_many_times_is_no_copy():
    values = registers(1)
    assert found_in(struct.pack("<Q", values[0]) * 64, values) == []
