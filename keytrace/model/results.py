# SPDX-License-Identifier: MIT
"""The contents of results.json. It never holds key material."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal
from uuid import uuid4

from pydantic import BaseModel, Field, computed_field

from keytrace.model.finding import Finding, SecretReport, Verdict
from keytrace.targets.sdk.target import Expectation

FILE_NAME = "results.json"


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    order: list[Verdict] = ["leak", "inconclusive", "clean"]
    return min(verdicts, key=order.index, default="inconclusive")


class Checkpoint(BaseModel):
    name: str
    medium: str
    verdict: Verdict
    expected: Expectation
    """It is "either" where a deliberately broken build need not be caught."""
    reason: str
    controls: dict[str, bool]
    measures: dict[str, int] = {}
    """How much was looked at, such as the number of stores."""
    bytes_scanned: int = 0
    secrets: list[SecretReport] = []
    markers: dict[str, bool] = {}
    """Whether each of the target's harmless values, such as a dummy key, was found."""
    aeskeyfind: bool = False
    findings: list[Finding] = []
    findings_omitted: int = 0
    owner_problem: str | None = None
    """Why findings have no owner although there were symbols."""
    in_entry_window: list[Finding] = []
    """Stores that a declared way of entering the key made, and wiped again in time."""

    @property
    def is_surprise(self) -> bool:
        return {self.verdict, self.expected} == {"leak", "clean"}

    def apply_controls(self, controls: dict[str, bool]) -> None:
        """A leak stands whatever else went wrong. A clean needs every control."""
        self.controls |= controls
        failed = [name for name, met in self.controls.items() if not met]
        if failed and self.verdict == "clean":
            self.verdict = "inconclusive"
            self.reason = f"nothing was found, but a control failed: {', '.join(failed)}"


class RegisterReading(BaseModel):
    checkpoint: str
    holding_key: list[list[str]]
    """For each CPU, the target's key registers that held their part of the key."""


class CellName(BaseModel):
    scenario: str
    target: str
    state: str
    watched: bool = False


class CellResult(CellName):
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

    def save(self, folder: Path) -> None:
        """By renaming, so that a full disk or a signal leaves the last whole version."""
        draft = folder / f".{FILE_NAME}.{uuid4().hex}"
        try:
            draft.write_text(self.model_dump_json(indent=1) + "\n")
            draft.replace(folder / FILE_NAME)
        finally:
            draft.unlink(missing_ok=True)
