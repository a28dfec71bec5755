# SPDX-License-Identifier: MIT
"""How long a match chance gives. This explains results; chance.py decides them."""

from functools import cache
from math import expm1

from keytrace.scanners.known.forms import byte_orders, value_set

_DISTINCT_BYTES = 256


def chance_of_match(length: int, image_bytes: int, key_bytes: int = 32) -> float:
    """The chance that random data holds a run of a random key this long, in any byte order.

    Real memory repeats itself, and so holds fewer.
    """
    if length < 1:
        return 1.0
    places = max(image_bytes - length + 1, 0)
    return -expm1(-places * _runs(length, key_bytes) / 256**length)


@cache
def _runs(length: int, key_bytes: int) -> int:
    """How many different runs of this length the key's byte orders hold between them."""
    size = min(key_bytes, _DISTINCT_BYTES)
    if length > size:
        return 0
    positions = value_set([""], [bytes(range(size))], [[8] * size])
    orders = [each.patterns.tobytes() for each in byte_orders(positions, number=False)]
    runs = {each[at : at + length] for each in orders for at in range(len(each) - length + 1)}
    return len(runs) * key_bytes // size
