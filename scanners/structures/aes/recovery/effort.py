# SPDX-License-Identifier: MIT
"""Spending the time budget: every candidate gets a narrow search before any gets a wider one."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, product

from keytrace.scanners.structures.aes.layouts import Layout
from keytrace.scanners.structures.aes.recovery.candidates import Candidate
from keytrace.scanners.structures.aes.recovery.repair import repair
from keytrace.scanners.structures.aes.recovery.result import Cause
from keytrace.scanners.structures.aes.recovery.verify import Fit, can_vouch

log = logging.getLogger(__name__)

_WIDTHS = (64, 512, 4096, 1 << 15, 1 << 17, 1 << 19, 1 << 20)
"""By round. The last is used again, on other routes, and takes about 200 MB."""
_SLOW_WIDTH = 1 << 19
_SPECULATION = 1 << 17
"""The width that all the candidates which chance explains may share in one round."""
# Up to this decay, by direction, the first rounds all but never fail on a real schedule.
_EASY_DECAY, _EASY_ROUNDS = {False: 0.45, True: 0.25}, 3
_DECRYPT_WIDTH, _DECRYPT_ROUNDS, _DECRYPT_REACH = 1 << 15, 8, 0.55
_BUCKET = 256


@dataclass(frozen=True)
class Solution:
    candidate: Candidate
    layout: Layout
    fit: Fit


class _Places:
    """The ranges that are accounted for. A schedule makes candidates of many offsets near it."""

    def __init__(self) -> None:
        self._near: dict[tuple[str, int], list[range]] = defaultdict(list)

    def add(self, place: Candidate) -> None:
        taken = range(place.address, place.address + len(place.stored))
        for step in (-1, 0, 1):
            self._near[place.layer, place.address // _BUCKET + step].append(taken)

    def overlap(self, place: Candidate) -> bool:
        near = self._near.get((place.layer, place.address // _BUCKET), ())
        return any(r.start - len(place.stored) < place.address < r.stop for r in near)


class Effort:
    def __init__(self, credible_score: float, budget: float) -> None:
        self._credible_score = credible_score
        self._deadline = time.monotonic() + budget
        self._settled = _Places()
        self._ambiguous: list[Candidate] = []
        self._failed: dict[Candidate, Cause] = {}
        self.solutions: list[Solution] = []
        self.ran_out = False

    def spend(self, candidates: list[Candidate]) -> None:
        """`candidates` come best first."""
        waiting = []
        for candidate in candidates:
            if can_vouch(candidate.shape, candidate.decay):
                waiting.append(candidate)
            else:
                self._abandon([candidate], "too-decayed")
        for number in count():
            width = _WIDTHS[min(number, len(_WIDTHS) - 1)]
            waiting = [c for c in waiting if not self._settled.overlap(c)]
            credible = sum(c.score >= self._credible_score for c in waiting)
            del waiting[credible + _SPECULATION // width :]
            if not waiting:
                return
            if width >= _SLOW_WIDTH:
                log.info("still repairing: candidates %d, beam width %d", len(waiting), width)
            for candidate in waiting:
                if not self._settled.overlap(candidate):
                    self._attempt(candidate, width, number)
                if time.monotonic() > self._deadline:
                    self.ran_out = True
                    self._abandon(waiting, "budget")
                    return
            waiting = [c for c in waiting if self._goes_on(c, number + 1)]

    def unresolved(self) -> Iterator[tuple[Candidate, Cause]]:
        """One candidate for each place."""
        yield from ((candidate, "ambiguous") for candidate in self._ambiguous)
        # Of two readings of one place, the one that more time could help is the one to tell of.
        by_promise = sorted(self._failed.items(), key=lambda f: (-f[0].score, f[1] != "budget"))
        for candidate, cause in by_promise:
            if not self._settled.overlap(candidate):
                self._settled.add(candidate)
                yield candidate, cause

    def _attempt(self, candidate: Candidate, width: int, number: int) -> None:
        shape = candidate.shape
        if shape.decrypt:
            width = min(width, _DECRYPT_WIDTH)
        readings = (True, False) if shape.backward else (shape.decrypt,)
        for decrypt, swapped in product(readings, (False, True)):
            layout = shape._replace(decrypt=decrypt, swapped=swapped)
            fit = repair(candidate.stored, layout, width, number, self._deadline)
            if fit and fit.is_explained:
                self._settled.add(candidate)
                if fit.is_verified:
                    self.solutions.append(Solution(candidate, layout, fit))
                else:
                    self._ambiguous.append(candidate)
                return
            if fit:
                self._failed[candidate] = "unexplained"

    def _goes_on(self, candidate: Candidate, rounds: int) -> bool:
        decrypt = candidate.shape.decrypt
        if rounds >= _EASY_ROUNDS and candidate.decay.rate <= _EASY_DECAY[decrypt]:
            # Its relations hold too well for chance, so something of a schedule is there.
            self._abandon([candidate], "unexplained")
            return False
        if decrypt and (rounds >= _DECRYPT_ROUNDS or candidate.decay.rate > _DECRYPT_REACH):
            self._abandon([candidate], "too-decayed")
            return False
        return True

    def _abandon(self, candidates: Iterable[Candidate], cause: Cause) -> None:
        for candidate in candidates:
            if candidate.score >= self._credible_score:
                self._failed.setdefault(candidate, cause)
