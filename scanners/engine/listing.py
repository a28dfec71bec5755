# SPDX-License-Identifier: MIT
"""The findings of one scan, capped by group so that a flood of one sort hides no other."""

from collections import Counter
from collections.abc import Hashable

from keytrace.model.finding import AnyFinding

MAX_FINDINGS = 1000


class Listing:
    def __init__(self, cap: int) -> None:
        self.cap = cap
        self.findings: list[AnyFinding] = []
        self.omitted = 0
        self._listed: Counter[Hashable] = Counter()

    def room(self, group: Hashable, *, reserve: bool = False) -> int:
        """How many more the group may list. The reserve is for keys that it has not yet shown."""
        return max(0, self.cap * (2 if reserve else 1) - self._listed[group])

    def add(self, finding: AnyFinding, group: Hashable = None) -> None:
        """List a finding. Its group is its kind unless another is given."""
        self.findings.append(finding)
        self._listed[finding.kind if group is None else group] += 1
