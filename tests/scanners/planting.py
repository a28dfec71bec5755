# SPDX-License-Identifier: MIT
"""Building images to scan, from references that share no code with the scanners."""

import ctypes
import ctypes.util
import random

from keytrace.scanners.images import Image
from keytrace.scanners.images.image import extent_of

LAYOUTS = tuple(
    order + words
    for order in ("encrypt", "decrypt", "decrypt-forward", "encrypt-backward")
    for words in ("", "-swapped")
)
GUEST_RAM = 128 << 20

_OPENSSL = ctypes.CDLL(ctypes.util.find_library("crypto"))


def noise(size, seed=0):
    return random.Random(f"noise {seed}").randbytes(size)


def key_of(size, seed=0):
    return random.Random(f"key {size} {seed}").randbytes(size)


def words_of(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def swap(data, size):
    return b"".join(word[::-1] for word in words_of(data, size))


def byte_orders(value):
    swapped = [value, swap(value, 4), swap(value, 8)]
    return swapped + [each[::-1] for each in swapped]


def schedule(key, layout="encrypt"):
    """As OpenSSL computes it."""

    def expand(function):
        result = ctypes.create_string_buffer(244)
        assert function(key, 8 * len(key), result) == 0
        return result.raw[: 4 * len(key) + 112]

    forward = expand(_OPENSSL.AES_set_encrypt_key)
    stored = expand(_OPENSSL.AES_set_decrypt_key) if layout.startswith("decrypt") else forward
    if "-forward" in layout or "-backward" in layout:
        stored = b"".join(words_of(stored, 16)[::-1])
    # OpenSSL's word order depends on how it was built.
    is_swapped = not forward.startswith(key)
    return swap(stored, 4) if is_swapped != layout.endswith("swapped") else stored


def plant(background, *placements):
    """The background with each (offset, bytes) written over it."""
    data = bytearray(background)
    for offset, content in placements:
        data[offset : offset + len(content)] = content
    return bytes(data)


def amid(content, offset=1000, seed=0):
    """The content in noise, between bytes that no test's key goes on with."""
    return noise(offset - 1, seed) + b"\0" + content + b"\0" + noise(1000, seed + 1)


def flip(data, bits):
    return (int.from_bytes(data) ^ sum(1 << bit for bit in bits)).to_bytes(len(data))


def decay(data, share, seed):
    """Lose this share of the 1 bits."""
    value = int.from_bytes(data)
    ones = [bit for bit in range(8 * len(data)) if value >> bit & 1]
    return flip(data, random.Random(seed).sample(ones, int(share * len(ones))))


def image_of(*ranges, size=None):
    """From (address, bytes) or (address, bytes, layer). Chance is judged against `size`."""
    extents = (extent_of(data, address, *layer) for address, data, *layer in ranges)
    return Image("test", "test", extents, size or sum(len(each[1]) for each in ranges))


def in_guest(data):
    """An image that is judged as if it were as large as a guest's RAM."""
    return image_of((0, data), size=GUEST_RAM)


def of_kind(result, kind):
    return [finding for finding in result.findings if finding.kind == kind]
