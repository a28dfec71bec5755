# SPDX-License-Identifier: MIT
"""The XOR relations that hold between the words of a stored schedule, in either byte order."""

from functools import cache

from keytrace.scanners.structures.aes.layouts import Layout, is_mixed
from keytrace.scanners.structures.aes.schedule import LINEAR, STEPS, word_count

SHAPES = tuple(
    Layout(nk, decrypt, backward, False)
    for decrypt, backward in ((False, False), (True, True), (True, False))
    for nk in (4, 6, 8)
)
"""The layouts that are searched for. A backward encryption schedule has all the relations of a
backward decryption schedule, and is found as one."""


@cache
def relations(layout: Layout) -> tuple[tuple[int, int, int], ...]:
    """The triples of word indices whose stored values XOR to zero, highest index first."""
    triples = (
        (index, index - 1, index - layout.nk)
        for index in range(layout.nk, word_count(layout.nk))
        if STEPS[layout.nk, index] == LINEAR
    )
    return tuple(t for t in triples if len({is_mixed(layout, index) for index in t}) == 1)
