# SPDX-License-Identifier: MIT
"""What detectors return, and how it becomes a checkpoint."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from keytrace.model.results import Checkpoint, Figures, Medium, RegisterReading
from keytrace.model.verdict import Expectation, Grounds, decide


@dataclass(frozen=True)
class Observation:
    """What was seen at one checkpoint."""

    grounds: Grounds = field(default_factory=Grounds)
    figures: Figures = field(default_factory=Figures)

    def __or__(self, other: "Observation") -> "Observation":
        return Observation(self.grounds | other.grounds, self.figures | other.figures)

    def decided(
        self, name: str, medium: Medium, expected: Expectation, required: Collection[str]
    ) -> Checkpoint:
        verdict, reason = decide(self.grounds, required)
        return Checkpoint(
            name=name,
            medium=medium,
            verdict=verdict,
            expected=expected,
            reason=reason,
            controls=dict(self.grounds.controls),
            **dict(self.figures),
        )


def controlled(controls: Mapping[str, bool]) -> Observation:
    return Observation(Grounds(controls=controls))


@dataclass(frozen=True)
class Conclusion:
    """What can be said of a cell only once its guest has gone."""

    controls: Mapping[str, bool] = field(default_factory=dict)
    """Every checkpoint needs these."""
    problem: str = ""
    """Why one of them failed."""
    at: Mapping[str, Observation] = field(default_factory=dict)
    """More for some checkpoints, by name."""
    leaks_elsewhere: Mapping[str, Checkpoint] = field(default_factory=dict)
    """What leaked in a repetition, by the checkpoint at which it did."""
    registers: Sequence[RegisterReading] = ()
