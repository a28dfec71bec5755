# SPDX-License-Identifier: MIT
"""Repair of a decryption schedule, one bit plane at a time.

InvMixColumns ties the bytes of a word together, so the S-box relations are of no use until whole
words are known. The XOR relations still hold, and make the same bit of every word a short linear
code. Each such code is decoded in full, and the likeliest combinations are tried as keys.
"""

from functools import cache

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.structures.aes.fitting import Sighting
from keytrace.scanners.structures.aes.layouts import Layout
from keytrace.scanners.structures.aes.recovery.verify import score_windows
from keytrace.scanners.structures.aes.relations import relations
from keytrace.scanners.structures.aes.schedule import expand, mix_column, word_count

_RIVALS = 8


def best_schedules(seen: Sighting, width: int, attempt: int) -> list[Array]:
    """The words of the likeliest schedules. Each `attempt` solves for other words first."""
    nk, count, channel = seen.layout.nk, len(seen.words), seen.channel
    middle = (count - nk) // 2
    first = sorted(range(4, count - 3 - nk), key=lambda word: abs(word - middle))[attempt % 16]
    bits = (seen.words[:, None] >> np.arange(32) & 1).astype(bool)
    gains = np.where(
        bits, channel.one_as_one - channel.zero_as_one, channel.one_as_zero - channel.zero_as_zero
    ).astype(np.float32)
    windows, totals = np.zeros((1, nk), np.int64), np.zeros(1, np.float32)
    for codewords, patterns in _codes(seen.layout, first):
        # By pattern in the window and by plane, the best codeword's score.
        best = np.einsum("pcw,wb->pcb", codewords, gains).max(axis=1)
        for plane, scores in enumerate(best.T):
            options = np.argsort(-scores)[:_RIVALS]
            sums = (totals[:, None] + scores[options]).ravel()
            kept = np.argpartition(-sums, min(width, len(sums) - 1))[:width]
            windows = windows[kept // _RIVALS] | patterns[options[kept % _RIVALS]] << plane
            totals = sums[kept]
    windows = mix_column(windows)
    found = []
    for row in np.argsort(-score_windows(windows, first, seen))[:2]:
        words = np.zeros(count, np.int64)
        words[first : first + nk] = windows[row]
        expand(words, nk, first)
        found.append(words)
    return found


@cache
def _codes(layout: Layout, first: int) -> list[tuple[Array, Array]]:
    """For each set of words that the relations link: its codewords, grouped by their bits in the
    nk words from `first` on, and those bits."""
    count = word_count(layout.nk)
    derived = {index: sources for index, *sources in relations(layout)}
    # Each word as a mask of the free words that it is the XOR of.
    masks = [0] * count
    linked: list[int] = []
    for index in range(4, count - 4):
        sources = derived.get(index)
        masks[index] = masks[sources[0]] ^ masks[sources[1]] if sources else 1 << index
        joined = masks[index]
        for group in [group for group in linked if group & masks[index]]:
            linked.remove(group)
            joined |= group
        linked.append(joined)
    codes = []
    for group in linked:
        choices = np.zeros(1, np.int64)
        for free in (1 << index for index in range(count) if group >> index & 1):
            choices = np.concatenate([choices, choices | free])
        codewords = np.bitwise_count(choices[:, None] & np.array(masks)) & 1
        window = codewords[:, first : first + layout.nk]
        patterns, inverse = np.unique(window, axis=0, return_inverse=True)
        if len(patterns) > 1:
            grouped = codewords[np.argsort(inverse)].reshape(len(patterns), -1, count)
            codes.append((grouped.astype(np.float32), patterns.astype(np.int64)))
    return codes
