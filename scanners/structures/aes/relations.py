# SPDX-License-Identifier: MIT
"""The XOR relations that hold between the words of a stored schedule, in either byte order."""

from functools import cache
from typing import Any

from keytrace.scanners.jit import inline
from keytrace.scanners.structures.aes.layouts import Layout, is_mixed
from keytrace.scanners.structures.aes.schedule import LINEAR, STEPS, word_count


@inline
def has_relation(layout: Layout, index: int) -> Any:
    """Whether stored word `index` is the XOR of the word before and the word nk before."""
    mixed = is_mixed(layout, index)
    is_alike = mixed == is_mixed(layout, index - 1) == is_mixed(layout, index - layout.nk)
    return is_alike and STEPS[layout.nk, index] == LINEAR


@cache
def relations(layout: Layout) -> list[tuple[int, int, int]]:
    """The triples of word indices whose stored values XOR to zero, highest index first."""
    indices = range(layout.nk, word_count(layout.nk))
    return [(i, i - 1, i - layout.nk) for i in indices if has_relation(layout, i)]
