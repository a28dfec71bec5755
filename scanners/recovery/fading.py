# SPDX-License-Identifier: MIT
"""Whether a search that found nothing could have missed a schedule.

A schedule that lost too many bits to be located still shows as noise in which one bit value is
rare. Nothing tells that from other faded data, or from zeros that rose a little towards a ground
state of 1. So any such noise is a doubt, unless the rate of decay is known to be low.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from keytrace.scanners.arrays import Array
from keytrace.scanners.batch import PAGE, Batch
from keytrace.scanners.compiled import kernel, load32

LOCATABLE = 1 / 3
"""Past this decay, a schedule may not stand out from a large image."""

# The share of the rarer bit value, which decay takes from 1/2 to (1 - rate) / 2.
_FADED = 0.34
_FAINTER_THAN_CODE = 0.25
"""Machine code that passes for noise has more."""
_ALTERNATIONS = 3
_CUT_IT_OUT = "If you know where one lies, cut it out and recover from that."


@dataclass(frozen=True)
class Fading:
    faintest: float = 0.5
    densest: float = 0.0
    has_intact_page: bool = False

    @classmethod
    def of(cls, batch: Batch, densities: Array) -> Self:
        """`densities` are those of the batch's windows, with 0 for what is not noise."""
        noise = densities[densities > 0]
        spans = batch.segments[["start", "end"]].tolist()
        is_intact = any(_has_intact_page(batch.data[start:end]) for start, end in spans)
        return cls(float(noise.min(initial=0.5)), float(noise.max(initial=0)), is_intact)

    def __or__(self, other: Self) -> "Fading":
        return Fading(
            min(self.faintest, other.faintest),
            max(self.densest, other.densest),
            self.has_intact_page or other.has_intact_page,
        )

    def doubt(self, measured: float | None) -> str | None:
        """`measured` is the image's decay, if the user knows it."""
        if measured is not None and measured > LOCATABLE:
            return f"{measured:.0%} decay can hide a schedule. {_CUT_IT_OUT}"
        if not self.has_intact_page and self.densest < _FADED:
            return f"nothing in the image shows that a key would have survived in it. {_CUT_IT_OUT}"
        if measured is None and self.faintest < (
            _FAINTER_THAN_CODE if self.has_intact_page else _FADED
        ):
            return (
                "parts of the image look like random bytes with over a third of their charged bits "
                "lost, which can hide a schedule. If `keytrace decay measure` shows less decay "
                "than that, give its highest rate as --decay."
            )
        return None


@kernel
def _has_intact_page(data: Array) -> bool:
    """Whole words of ones and of zeros, in turn: with either ground state, one kind would be gone.

    They must alternate more than once, since the ground state can change inside a page.
    """
    for page in range(0, len(data) - PAGE + 1, PAGE):
        alternations, last = -1, np.int64(1)
        for position in range(page, page + PAGE, 4):
            word = np.int64(load32(data, position))
            if word != last and (word == 0 or word == 0xFFFFFFFF):
                alternations, last = alternations + 1, word
        if alternations >= _ALTERNATIONS:
            return True
    return False
