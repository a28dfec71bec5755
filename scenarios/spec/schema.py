# SPDX-License-Identifier: MIT
"""What a scenario file may say."""

from collections.abc import Collection, Iterator
from itertools import chain, filterfalse
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Discriminator, Field, Tag, model_validator

from keytrace.errors import KeytraceError, unknown
from keytrace.harness.states import state_names
from keytrace.model.verdict import Expectation
from keytrace.scenarios.spec.steps import (
    CheckpointStep,
    CommandStep,
    Disk,
    Name,
    SecretSource,
    Section,
    Swap,
)
from keytrace.targets import find_target, is_path

OWN_STATE = "steps"
MAX_MIB = 1 << 20
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


def known_states() -> list[str]:
    return sorted([*state_names(), OWN_STATE])


def _kind_of_step(step: Any) -> str:
    is_checkpoint = isinstance(step, CheckpointStep) or (
        isinstance(step, dict) and {"checkpoint", "expect"} & {*step}
    )
    return "<checkpoint>" if is_checkpoint else "<run>"


AnyStep = Annotated[
    Annotated[CommandStep, Tag("<run>")] | Annotated[CheckpointStep, Tag("<checkpoint>")],
    Discriminator(_kind_of_step),
]


class Expected(Section):
    """At the checkpoints of a state that follows the steps."""

    ram: Expectation = "clean"
    disk: Expectation = "clean"


class Scenario(BaseModel):
    model_config = Section.model_config

    format_version: Literal[1] = 1
    description: str = ""
    states: list[str] = Field(default=[OWN_STATE], min_length=1)
    watch: bool = False

    targets: list[str] | None = Field(default=None, min_length=1)
    """By default those of the matrix, unless there are steps."""
    states_for: dict[str, Annotated[list[str], Field(min_length=1)]] = {}
    """For some of the targets, other states than those."""

    steps: list[AnyStep] = []
    secrets: dict[Name, SecretSource] = {}
    programs: list[str] = []
    files: list[str] = []
    environment: dict[Variable, str] = {}
    disks: list[Disk] = Field(default=[], max_length=8)
    swap: Swap | None = None
    modules: list[str] = []
    memory_mib: int = Field(default=0, ge=0, le=MAX_MIB)
    work: str = "true"
    expect: dict[str, Expected] = {}

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        of_steps = self._faults_of_steps() if self.steps else self._faults_of_targets()
        for fault in chain(
            _nul_characters("", self.model_dump()), self._faults_of_states(), of_steps
        ):
            raise ValueError(fault)
        return self

    def _faults_of_states(self) -> Iterator[str]:
        yield from _unknown("states", "state", self.states, known_states())
        yield from _unknown("expect", "state", self.expect, state_names())
        for target, states in self.states_for.items():
            yield from _unknown(f"states_for.{target}", "state", states, known_states())

    def _faults_of_targets(self) -> Iterator[str]:
        allowed = {"format_version", "description", "states", "watch", "targets", "states_for"}
        for key in sorted(self.model_fields_set - allowed):
            yield f"{key}: this key needs steps to go with it. Add [[steps]]"
        if "states" not in self.model_fields_set:
            yield "states: this key is required, unless the scenario has [[steps]]"
        for key, names in (("targets", self.targets or ()), ("states_for", self.states_for)):
            # A path counts from the file's folder, and is checked when it is loaded.
            for name in filterfalse(is_path, names):
                try:
                    find_target(name)
                except KeytraceError as error:
                    yield f"{key}: {error}"

    def _faults_of_steps(self) -> Iterator[str]:
        for key in sorted(self.model_fields_set & {"targets", "states_for"}):
            yield f"{key}: a scenario with steps is its own target. Remove this key"
        if not self.secrets:
            yield "secrets: there is nothing to trace. Add a table such as [secrets.key]"
        for number, disk in enumerate(self.disks, 1):
            if (disk.size_mib or 0) > MAX_MIB:
                yield f"disks[{number}].size_mib: the most is {MAX_MIB}"

        keyed = {f"steps[{number}]": step for number, step in enumerate(self.steps, 1)}
        keyed |= {"swap.unlock": self.swap.unlock} if self.swap else {}
        # A secret from a key file may be in a file or on a disk from the start.
        given = {name for name, source in self.secrets.items() if source.file}
        checkpoints = {"stores"}
        for key, step in keyed.items():
            yield from _unknown(key, "secret", step.secrets, self.secrets)
            if isinstance(step, CommandStep):
                given.update(step.secrets)
                continue
            if step.checkpoint in checkpoints:
                yield f"{key}.checkpoint: the name {step.checkpoint} is taken. Choose another"
            checkpoints.add(step.checkpoint)
            if step.medium != "disk" and "disk" in step.model_fields_set:
                yield f'{key}.disk: this key needs medium = "disk" beside it'
            if step.medium == "disk" and step.disk >= len(self.disks):
                yield f"{key}.disk: there is no disk {step.disk}. [[disks]] count from 0"
        for name in sorted(set(self.secrets) - given):
            yield f"secrets.{name}: no step gets it, so it cannot leak. Name it in a step's stdin"
        if OWN_STATE in self.states and checkpoints == {"stores"}:
            yield "steps: nothing is judged. Add a step with checkpoint and expect, or set states"


def _nul_characters(key: str, value: object) -> Iterator[str]:
    if isinstance(value, str) and "\0" in value:
        yield f"{key[1:]}: no path or command can hold a NUL character"
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _nul_characters(f"{key}.{name}", inner)
    elif isinstance(value, list):
        for number, inner in enumerate(value, 1):
            yield from _nul_characters(f"{key}[{number}]", inner)


def _unknown(key: str, kind: str, names: Collection[str], known: Collection[str]) -> Iterator[str]:
    return (f"{key}: {unknown(kind, name, sorted(known))}" for name in names if name not in known)
