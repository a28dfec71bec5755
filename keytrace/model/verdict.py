# SPDX-License-Identifier: MIT
"""The one place where a verdict is made."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

# The worst comes first.
Verdict = Literal["leak", "inconclusive", "clean"]
Expectation = Literal["leak", "clean", "either"]


@dataclass(frozen=True)
class Grounds:
    """All that a verdict rests on. With nothing given, it is inconclusive."""

    leaks: Sequence[str] = ()
    """What was found that gives a secret away."""
    doubts: Sequence[str] = ()
    """Why finding nothing would not mean that nothing is there."""
    controls: Mapping[str, bool] = field(default_factory=dict)
    covered: str = ""
    """What to say if it is clean. Only a search that has run sets it."""

    def __or__(self, other: "Grounds") -> "Grounds":
        """A control that has failed once stays failed."""
        both = self.controls.keys() & other.controls.keys()
        agreed = {name: self.controls[name] and other.controls[name] for name in both}
        return Grounds(
            (*self.leaks, *other.leaks),
            (*self.doubts, *other.doubts),
            {**self.controls, **other.controls, **agreed},
            self.covered or other.covered,
        )


def decide(grounds: Grounds, required: Collection[str]) -> tuple[Verdict, str]:
    """A leak stands whatever else went wrong. Clean needs a search, no doubt and every control."""
    if grounds.leaks:
        return "leak", grounds.leaks[0]
    if grounds.doubts:
        return "inconclusive", " ".join(grounds.doubts)
    if not (grounds.covered and grounds.controls):
        return "inconclusive", "there was nothing to search"
    names = dict.fromkeys([*grounds.controls, *required])
    if failed := [name for name in names if not grounds.controls.get(name)]:
        return "inconclusive", f"nothing was found, but a control failed: {', '.join(failed)}"
    return "clean", grounds.covered


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=get_args(Verdict).index, default="inconclusive")
