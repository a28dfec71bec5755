# SPDX-License-Identifier: MIT
"""What a scenario file may say."""

from collections.abc import Collection, Iterator
from itertools import chain
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Discriminator, Field, Tag, model_validator

from keytrace.errors import KeytraceError, unknown
from keytrace.harness.states import state_names
from keytrace.scenarios.spec.steps import Disk, Look, Name, Run, SecretSource, Swap, Table
from keytrace.targets import find_target
from keytrace.targets.sdk.target import Expectation

OWN_STATE = "steps"
MAX_MIB = 1 << 20
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


def _kind_of_step(step: Any) -> str:
    is_look = isinstance(step, Look) or (
        isinstance(step, dict) and {"checkpoint", "expect"} & {*step}
    )
    return "<checkpoint>" if is_look else "<run>"


AnyStep = Annotated[
    Annotated[Run, Tag("<run>")] | Annotated[Look, Tag("<checkpoint>")],
    Discriminator(_kind_of_step),
]


class Expected(Table):
    """At the checkpoints of a state that follows the steps."""

    ram: Expectation = "clean"
    disk: Expectation = "clean"


class Scenario(BaseModel):
    model_config = Table.model_config

    format_version: Literal[1] = 1
    description: str = ""
    states: list[str] = Field(default=[OWN_STATE], min_length=1)
    watch: bool = False

    targets: list[str] | None = Field(default=None, min_length=1)
    """Built-in ones. By default all, unless there are steps."""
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
        yield from _unknown("states", "state", self.states, state_names())
        yield from _unknown("expect", "state", self.expect, set(state_names()) - {OWN_STATE})
        for target, states in self.states_for.items():
            yield from _unknown(f"states_for.{target}", "state", states, state_names())

    def _faults_of_targets(self) -> Iterator[str]:
        allowed = {"format_version", "description", "states", "watch", "targets", "states_for"}
        for key in sorted(self.model_fields_set - allowed):
            yield f"{key}: this key needs steps to go with it. Add [[steps]]"
        if "states" not in self.model_fields_set:
            yield "states: this key is required, unless the scenario has [[steps]]"
        for key, names in (("targets", self.targets or ()), ("states_for", self.states_for)):
            for name in names:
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
            if isinstance(step, Run):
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
