# SPDX-License-Identifier: MIT
"""The contents of results.json. It never holds key material."""

from typing import Any, Literal, Self

from pydantic import BaseModel, Field, computed_field

from keytrace.model.finding import AnyFinding
from keytrace.model.scan_result import SecretReport
from keytrace.model.verdict import Expectation, Verdict, worst

Medium = Literal[
    "ram", "mapped-memory", "swap", "hibernation", "disk",
    "registers", "saved-registers", "logs", "stores",
]  # fmt: skip


class Figures(BaseModel, frozen=True):
    """What detectors report of a checkpoint, beside the grounds for its verdict."""

    measures: dict[str, int] = {}
    """How much was looked at, such as the number of stores."""
    bytes_scanned: int = 0
    secrets: list[SecretReport] = []
    markers: dict[str, bool] = {}
    """Whether each of the target's harmless values, such as a dummy key, was found."""
    aeskeyfind: bool = False
    findings: list[AnyFinding] = []
    findings_omitted: int = 0
    owner_problem: str | None = None
    """Why findings have no owner although there were symbols."""
    in_entry_window: list[AnyFinding] = []
    """Stores that a declared way of entering the key made, and wiped again in time."""

    def __or__(self, other: Self) -> Self:
        def joined(ours: Any, theirs: Any) -> Any:
            if isinstance(ours, dict | bool):
                return ours | theirs
            return ours + theirs if isinstance(ours, list | int) else ours or theirs

        return self.model_copy(update={n: joined(getattr(self, n), each) for n, each in other})


class _Judgement(BaseModel, frozen=True):
    name: str
    medium: Medium
    verdict: Verdict
    expected: Expectation
    """It is "either" where a deliberately broken build need not be caught."""
    reason: str
    controls: dict[str, bool]


class Checkpoint(Figures, _Judgement, frozen=True):
    @property
    def is_surprise(self) -> bool:
        return {self.verdict, self.expected} == {"leak", "clean"}


class RegisterReading(BaseModel):
    checkpoint: str
    holding_key: list[list[str]]
    """For each CPU, the target's key registers that held their part of the key."""


class CellName(BaseModel):
    scenario: str
    target: str
    state: str
    watched: bool = False


class Experiment(BaseModel, frozen=True):
    """Two runs of a cell are the same experiment if they agree in all of this."""

    source: str = ""
    """The scenario as the user named it, or the command line of `check`."""
    target: str = ""
    """As the user named it, which may be a path."""
    options: tuple[str, ...] = ()
    """Those that change what is tested, such as --kernel=FILE."""


class CellResult(CellName):
    experiment: Experiment | None = None
    """None for a lab's image, each of which is an experiment of its own."""
    problem: str | None = "it has not run"
    """Why the experiment as a whole cannot be trusted."""
    applicable: bool = True
    """False if the target does not have this state."""
    hardware: bool = False
    """The image came from a lab's machine, and not from a guest of ours."""
    machine: str = ""
    """What it ran on, where that is not the PC that the environment describes."""
    seconds: float = 0
    notes: dict[str, str] = {}
    command: str = ""
    """The command line that repeats this cell."""
    console: str = ""
    """The guest's console, redacted."""
    evidence: list[str] = []
    registers: list[RegisterReading] = []
    checkpoints: list[Checkpoint] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict | Literal["not-applicable"]:
        if not self.applicable:
            return "not-applicable"
        found = worst(checkpoint.verdict for checkpoint in self.checkpoints)
        return worst([found, "inconclusive"]) if self.problem else found

    @computed_field  # type: ignore[prop-decorator]
    @property
    def as_expected(self) -> bool:
        return self.is_conclusive and not self.is_surprise

    @computed_field  # type: ignore[prop-decorator]
    @property
    def longest_match(self) -> int:
        return max((secret.longest_match for secret in self.secret_reports), default=0)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def aeskeyfind(self) -> bool:
        return any(checkpoint.aeskeyfind for checkpoint in self.checkpoints)

    @property
    def secret_reports(self) -> list[SecretReport]:
        return [secret for checkpoint in self.checkpoints for secret in checkpoint.secrets]

    @property
    def is_surprise(self) -> bool:
        return any(checkpoint.is_surprise for checkpoint in self.checkpoints)

    @property
    def outcome(self) -> str:
        if self.is_surprise:
            return "unexpected"
        if not self.applicable:
            return "not applicable"
        return "as expected" if self.is_conclusive else "inconclusive"

    @property
    def is_conclusive(self) -> bool:
        verdicts = [checkpoint.verdict for checkpoint in self.checkpoints]
        judged = not self.problem and bool(verdicts) and "inconclusive" not in verdicts
        return judged or not self.applicable


class Environment(BaseModel):
    keytrace: str
    qemu: str
    accelerator: str
    kernel: str
    cpus: int
    memory_mib: int


class Results(BaseModel):
    format_version: Literal[1] = 1
    environment: Environment
    shard: str = Field(default="1/1", pattern=r"^[0-9]{1,9}/0{0,9}[1-9][0-9]{0,8}$")
    planned: list[CellName] = []
    """The cells of all shards together, by which a report notices that one is missing."""
    cells: list[CellResult]
