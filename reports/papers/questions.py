# SPDX-License-Identifier: MIT
"""What one entry of a published table asks, and the answer that our cells give."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from pydantic import BaseModel

from keytrace.model.results import Checkpoint
from keytrace.model.verdict import worst
from keytrace.reports.merging import Entry
from keytrace.reports.table import NOT_MEASURED

NO_EXPERIMENT, NOT_RUN = "not measured", "not run"
NO_VERDICT = ("missing", "inconclusive")


def _yes(found: bool) -> str:
    return "yes" if found else "no"


def _marker(checkpoints: Sequence[Checkpoint], of: str) -> str:
    hits = [
        hit for seen in checkpoints for name, hit in seen.markers.items() if fnmatchcase(name, of)
    ]
    return _yes(any(hits)) if hits else NOT_MEASURED


def _key(checkpoints: Sequence[Checkpoint], of: str) -> str:
    leaks = [seen for seen in checkpoints if seen.verdict == "leak"]
    named = {found.secret for seen in leaks for found in seen.findings if found.secret}
    # A leak that names no secret may be of any.
    return _yes(any(fnmatchcase(name, of) for name in named) if named else bool(leaks))


MEASURES: dict[str, Callable[[Sequence[Checkpoint], str], str]] = {
    "verdict": lambda checkpoints, _: worst(seen.verdict for seen in checkpoints),
    "aeskeyfind": lambda checkpoints, _: _yes(any(seen.aeskeyfind for seen in checkpoints)),
    "marker": _marker,
    "key": _key,
    "longest-match": lambda checkpoints, _: str(
        max((each.longest_match for seen in checkpoints for each in seen.secrets), default=0)
    ),
}


class Question(BaseModel, extra="forbid"):
    """What one entry measures. Its row gives some of the fields, and its column the rest."""

    target: str = ""
    checkpoints: list[str] = []
    """As STATE/CHECKPOINT."""
    measure: str = "verdict"
    of: str = "*"
    """A pattern for the names of the secrets or markers."""

    def joined(self, other: "Question") -> "Question":
        given = other.model_dump(include=set(Question.model_fields), exclude_unset=True)
        return self.model_copy(update=given)

    def answer(self, entries: Sequence[Entry]) -> str:
        if not self.target or not self.checkpoints:
            return NO_EXPERIMENT
        states = {place.partition("/")[0] for place in self.checkpoints}
        ours = [e for e in entries if e.cell.target == self.target and e.cell.state in states]
        cells = [entry.cell for entry in ours if entry.cell.applicable and not entry.cell.hardware]
        if not cells:
            return NOT_RUN
        if all(entry.is_missing for entry in ours):
            return "missing"
        placed = [(f"{c.state}/{seen.name}", seen) for c in cells for seen in c.checkpoints]
        checkpoints = [seen for place, seen in placed if place in self.checkpoints]
        sound = (
            set(self.checkpoints) <= {place for place, _ in placed}
            and not any(cell.problem for cell in cells)
            and all(seen.verdict != "inconclusive" for seen in checkpoints)
        )
        value = MEASURES[self.measure](checkpoints, self.of)
        # What was found stands. What was not found counts only if it could have been.
        return value if sound or value in ("yes", "leak") else "inconclusive"
