# SPDX-License-Identifier: MIT
"""The ground state, page by page and then by region."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from keytrace.scanners.decay.pages import PAGE_BITS
from keytrace.scanners.decay.pattern import PAGE
from keytrace.scanners.engine.arrays import Array

UNKNOWN, BOTH_WAYS = -1, 2
"""In place of a ground state: too few flips to tell, and many flips in each direction."""

_SIGMAS = 3
_MANY_FLIPS = 100
_ONE_WAY_RATIO = 3


class Region(BaseModel):
    """Addresses whose pages of the pattern all decay towards one value."""

    address: int = Field(ge=0, lt=1 << 64)
    size: int
    ground_state: Literal[0, 1]
    decay: float = Field(ge=0, le=1)
    """The share of the charged bits that fell to the ground state."""
    reverse: float = Field(ge=0, le=1)
    """The share of the other bits that flipped."""


def ground_states(fallen: Array, risen: Array) -> Array:
    fallen, risen = fallen.astype(float), risen.astype(float)
    flips, fewer = fallen + risen, np.minimum(fallen, risen)
    both_ways = (flips >= _MANY_FLIPS) & (_ONE_WAY_RATIO * fewer > flips - fewer)
    one_way = np.abs(fallen - risen) > _SIGMAS * np.sqrt(flips)
    return np.select([both_ways, one_way], [BOTH_WAYS, risen > fallen], UNKNOWN)


def find_regions(pages: Array) -> list[Region]:
    """From pages of the pattern. One that shows no ground state joins the region before it."""
    states = ground_states(pages["fallen"], pages["risen"])
    telling = np.flatnonzero((states == 0) | (states == 1))
    changes = telling[1:][np.diff(states[telling]) != 0]
    regions = (_region(run) for run in np.split(pages, changes) if len(run))
    return [region for region in regions if region]


def flip_rates(pages: Array) -> tuple[float, float]:
    """The share of ones that became 0, and of zeros that became 1."""
    ones, fallen, risen = (int(pages[name].sum()) for name in ("ones", "fallen", "risen"))
    return fallen / ones, risen / (PAGE_BITS * len(pages) - ones)


def _region(pages: Array) -> Region | None:
    state = ground_states(pages["fallen"].sum(keepdims=True), pages["risen"].sum(keepdims=True))[0]
    if state not in (0, 1):
        return None
    fall, rise = flip_rates(pages)
    first, last = pages["frame"][[0, -1]].tolist()
    return Region(
        address=first * PAGE,
        size=(last + 1 - first) * PAGE,
        ground_state=1 if state else 0,
        decay=rise if state else fall,
        reverse=fall if state else rise,
    )
