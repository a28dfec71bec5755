# SPDX-License-Identifier: MIT
"""One thing to test, in one state."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Generic, Self, TypeVar

from keytrace.harness.states import State, find_state
from keytrace.model.results import CellResult, Experiment, Medium
from keytrace.model.secret import Secret
from keytrace.model.verdict import Expectation
from keytrace.scenarios.run.rig import Rig
from keytrace.scenarios.spec.declared_secrets import fresh_like
from keytrace.scenarios.spec.schema import OWN_STATE
from keytrace.targets.sdk import Target, Trial
from keytrace.targets.sdk.target import Blueprint

Subject = TypeVar("Subject", bound=Blueprint, covariant=True)


@dataclass(frozen=True)
class Cell(ABC, Generic[Subject]):
    scenario: str
    target: Subject
    state: str
    watch: bool = False
    experiment: Experiment = field(default_factory=Experiment)
    key: Secret | None = None
    """The user's, to be traced in place of a fresh one."""

    @abstractmethod
    def trial(self) -> Trial: ...

    @abstractmethod
    async def set_up(self, rig: Rig) -> None:
        """Give the guest its secrets and use them, before the state begins."""

    @abstractmethod
    def expects(self, checkpoint: str, medium: Medium) -> Expectation: ...

    def applies_to(self, trial: Trial) -> bool:
        return self.procedure.applies_to(trial)

    def users_values(self, trial: Trial) -> Collection[bytes]:
        """The secrets that are the user's own, and so never copied into evidence."""
        return [self.key.value] if self.key else []

    @property
    def procedure(self) -> State:
        return State() if self.state == OWN_STATE else find_state(self.state)

    def with_another_key(self) -> Self:
        """The same cell, with a fresh key that takes the same paths through the code."""
        return replace(self, key=self.key and fresh_like(self.key))

    def blank_result(self, applicable: bool = True) -> CellResult:
        result = CellResult(
            scenario=self.scenario, target=self.target.name, state=self.state, watched=self.watch
        )
        skipped = {} if applicable else {"applicable": False, "problem": None}
        return result.model_copy(update={"experiment": self.experiment, **skipped})

    def __str__(self) -> str:
        return f"{self.target.name}/{self.state}"


class TargetCell(Cell[Target]):
    """Every copy of a secret counts, however soon it is wiped, unless it is in an entry window."""

    def trial(self) -> Trial:
        """It also traces all else that the user's key file gave."""
        key, new_trial = self.key, self.target.trial_in.get(self.state, self.target.trial)
        trial = new_trial(key.value if key else None)
        trial.secrets = [
            replace(key, name=own.name, kind=own.kind, derived={**key.derived, **own.derived})
            if key and own.value == key.value
            else own
            for own in trial.secrets
        ]
        return trial

    def applies_to(self, trial: Trial) -> bool:
        has_state = self.target.states is None or self.state in self.target.states
        return has_state and self.state != OWN_STATE and super().applies_to(trial)

    async def set_up(self, rig: Rig) -> None:
        await rig.trial.start(rig.guest)
        await rig.trial.tour(rig.guest)
        await rig.trial.work(rig.guest)

    def expects(self, checkpoint: str, medium: Medium) -> Expectation:
        return self.target.expects(self.state, checkpoint, medium)
