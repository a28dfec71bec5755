# SPDX-License-Identifier: MIT
"""What a power cut did to RAM that was filled with the pattern."""

import json
import os
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from keytrace.errors import KeytraceError
from keytrace.model.scan_result import ImageReport
from keytrace.scanners.decay.pages import Content, read_pages
from keytrace.scanners.decay.pattern import PAGE
from keytrace.scanners.decay.regions import (
    BOTH_WAYS,
    Region,
    find_regions,
    flip_rates,
    ground_states,
)
from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.engine.pipeline import Progress, image_report
from keytrace.scanners.images import open_image

Memory = Literal["intact", "decayed", "scrambled", "cleared", "overwritten"]

_ENOUGH_LEFT = 0.25
_LOST: dict[Content, tuple[Memory, str]] = {
    Content.BLANK: ("cleared", "is blank: the firmware cleared it, or it decayed completely"),
    Content.NOISE: (
        "scrambled",
        "looks random: the memory controller scrambles or encrypts it with a new key at each "
        "boot, or the seed is not the fill's, or the image has lost its addresses",
    ),
    Content.DATA: ("overwritten", "holds other data: it was overwritten, or never filled"),
}


class Measurement(BaseModel):
    format_version: Literal[1] = 1
    verdict: Literal["measured", "inconclusive"]
    memory: Memory
    reason: str
    image: ImageReport
    seed: int
    pages: dict[str, int]
    """How many pages hold the pattern, are blank, look like noise, and hold other data."""
    overwritten: float
    """The share of the filled pages that no longer show the pattern, or without their count, the
    share of all pages."""
    one_to_zero: float | None
    zero_to_one: float | None
    regions: list[Region]
    records: Any = Field(None, exclude=True, repr=False)
    """An array with a PAGE_RECORD for each page. It is no part of the JSON."""

    def to_json(self) -> str:
        return json.dumps(self.model_dump(), indent=2)


def measure_decay(
    image: str | os.PathLike[str],
    seed: int = 0,
    *,
    filled_mib: int | None = None,
    raw: bool = False,
    progress: Progress | None = None,
) -> Measurement:
    """`filled_mib` is what the fill reported. Without it, all RAM is taken to have been filled."""
    with open_image(image, raw=raw) as opened:
        records = read_pages(opened, seed, progress)
    if not len(records):
        raise KeytraceError(f"{opened.path} holds no whole page of RAM. Name a capture of RAM.")
    pattern = records[records["content"] == Content.PATTERN]
    filled = len(records) if filled_mib is None else (filled_mib << 20) // PAGE
    if not max(len(pattern), 1) <= filled <= len(records) and not opened.problems:
        raise KeytraceError(
            f"{opened.path} holds {len(records) * PAGE / 2**20:,.1f} MiB, with the pattern in "
            f"{len(pattern) * PAGE / 2**20:,.1f} MiB, so {filled_mib:,} MiB cannot be what was "
            "filled. Give the size that the fill printed, or none."
        )
    counts = np.bincount(records["content"], minlength=len(Content)).tolist()
    memory, reason = _diagnose(pattern, counts, filled)
    is_measured = memory in ("intact", "decayed") and not opened.problems
    fall, rise = flip_rates(pattern) if len(pattern) else (None, None)
    return Measurement(
        verdict="measured" if is_measured else "inconclusive",
        memory=memory,
        reason=" ".join([reason, *opened.problems]),
        image=image_report(opened, len(records) * PAGE),
        seed=seed,
        pages={content.name.lower(): counts[content] for content in Content},
        overwritten=1 - len(pattern) / max(filled, len(pattern), 1),
        one_to_zero=fall,
        zero_to_one=rise,
        regions=find_regions(pattern),
        records=records,
    )


def _diagnose(pattern: Array, counts: list[int], filled: int) -> tuple[Memory, str]:
    if not len(pattern) or len(pattern) < _ENOUGH_LEFT * filled:
        memory, cause = _LOST[max(_LOST, key=lambda content: counts[content])]
        left = f"the pattern is in only {len(pattern):,} of {filled:,} pages"
        return memory, f"{left}. Most of the rest {cause}."
    states = ground_states(pattern["fallen"], pattern["risen"])
    if np.count_nonzero(states == BOTH_WAYS) > len(pattern) / 2:
        return "scrambled", (
            "bits flipped both ways within each page, so a scrambler that kept its key hides the "
            "ground state. The flip rates hold, but key recovery assumes flips in one direction."
        )
    if pattern["fallen"].any() or pattern["risen"].any():
        return "decayed", "the pattern survived with some decay."
    return "intact", "the pattern survived without a flipped bit."
