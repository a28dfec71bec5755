# SPDX-License-Identifier: MIT
"""Recovering the AES keys whose schedules lie, decayed, in an image."""

import os
from collections import Counter

from keytrace.errors import KeytraceError
from keytrace.model.verdict import Grounds, decide
from keytrace.scanners.engine.pipeline import Progress, run_searches
from keytrace.scanners.structures.aes.recovery.candidates import SHAPES, CandidateSearch
from keytrace.scanners.structures.aes.recovery.effort import Effort, Solution
from keytrace.scanners.structures.aes.recovery.result import (
    Cause,
    RecoveredKey,
    Recovery,
    Unresolved,
)
from keytrace.scanners.verdict import READ_WHOLE, image_grounds

_CAUSES: dict[Cause, str] = {
    "budget": "the time budget ran out",
    "ambiguous": "several similar keys fit a real schedule, so count its key as exposed",
    "unexplained": "a schedule seems to be partly overwritten, or to have flips in both directions",
    "too-decayed": "too few bits are left",
}


def recover(
    image: str | os.PathLike[str] | bytes,
    *,
    budget: float = 50,
    decay: float | None = None,
    raw: bool = False,
    progress: Progress | None = None,
) -> Recovery:
    """Search a path ("-" is stdin) or a blob of bytes. The result holds keys in the clear.

    All of the image is searched first. Repair then takes at most about `budget` seconds.
    `decay` is the most that the image is known to have decayed. It decides only whether finding
    nothing is clean.
    """
    if not budget > 0:
        raise KeytraceError(f"the time budget must be above 0 seconds, not {budget:g}.")
    if decay is not None and not 0 <= decay <= 1:
        raise KeytraceError(f"the decay must be a share from 0 to 1, such as 0.3, not {decay:g}.")
    search = CandidateSearch()
    report = run_searches(image, [search], raw=raw, progress=progress)
    effort = Effort(search.credible_score, budget)
    effort.spend(search.best())

    solutions = sorted(effort.solutions, key=lambda s: (s.candidate.layer, s.candidate.address))
    findings = [_describe(solution, report.path) for solution in solutions]
    unresolved = [
        Unresolved(
            layer=candidate.layer,
            address=candidate.address,
            bits=32 * candidate.shape.nk,
            decay=round(candidate.decay.rate, 3),
            cause=cause,
        )
        for candidate, cause in effort.unresolved()
    ]
    shortfalls = _shortfalls(search, effort, unresolved)
    # A located schedule is tested at its one place, whatever its decay.
    is_located = report.format == "raw" and any(report.bytes_scanned == s.size for s in SHAPES)
    if not (findings or unresolved or is_located) and (doubt := search.fading.doubt(decay)):
        shortfalls.append(f"no AES schedule found, but {doubt}")
    keys = _count(len({finding.key for finding in findings}), "key")
    leaks = ["; ".join([f"{keys} recovered", *shortfalls])] if findings else []
    grounds = Grounds(leaks, shortfalls, covered=_why_clean(is_located, decay))
    verdict, reason = decide(grounds | image_grounds([report]), READ_WHOLE)
    return Recovery(
        verdict=verdict,
        reason=reason,
        images=[report],
        findings=findings,
        gave_up=bool(shortfalls),
        unresolved=sorted(unresolved, key=lambda place: (place.layer, place.address)),
    )


def _describe(solution: Solution, path: str) -> RecoveredKey:
    fit = solution.fit
    return RecoveredKey(
        image=path,
        layer=solution.candidate.layer,
        address=solution.candidate.address,
        length=fit.bits // 8,
        bits=8 * len(fit.key),
        layout=solution.layout.name,
        bit_errors=fit.lost + fit.reverse,
        key=fit.key.hex(),
        ground_state=fit.ground,
        decay=round(fit.lost / fit.charged, 3),
        reverse_flips=fit.reverse,
        evidence_bits=int(fit.evidence) - 8 * len(fit.key),
        lead_bits=int(fit.lead),
    )


def _shortfalls(search: CandidateSearch, effort: Effort, places: list[Unresolved]) -> list[str]:
    causes = Counter(place.cause for place in places)
    found = [f"gave up at {_count(n, 'place')}: {_CAUSES[cause]}." for cause, n in causes.items()]
    if effort.ran_out and not causes["budget"]:
        found.append(f"gave up: {_CAUSES['budget']}.")
    if search.best_dropped >= search.credible_score:
        found.append("gave up on some places: there are too many. Recover from parts of the image.")
    return found


def _why_clean(is_located: bool, decay: float | None) -> str:
    if is_located:
        return "these bytes are no AES schedule"
    if decay is not None:
        return f"no AES schedule found, and the given decay of {decay:.0%} would not hide one"
    return "no AES schedule found, and no part of the image looks like a faded one"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
