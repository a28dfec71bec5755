# SPDX-License-Identifier: MIT
"""Checks that the key registers hold the key while it is in use, and no register does after."""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack

from keytrace.harness.machine.evidence import CpuState, Evidence, Excerpts, Registers
from keytrace.harness.machine.registers import fragments_of
from keytrace.model.finding import AnyFinding, InRegister
from keytrace.model.observation import Conclusion, Observation
from keytrace.model.results import Figures, RegisterReading
from keytrace.model.secret import Secret
from keytrace.model.verdict import Grounds
from keytrace.scenarios.detectors import Detector, Plan, Repeat
from keytrace.scenarios.detectors.snapshots import search_fragments
from keytrace.targets.sdk import Trial

# A key register may hold only 16 bits of a key, and one or two such values turn up by chance.
KEY_REGISTERS_THAT_CONVINCE = 3


def _parts(trial: Trial) -> dict[str, int]:
    """Zero is padding, and no part of a key."""
    return {name: value for name, value in trial.key_registers().items() if value}


def holding_key(cpus: list[Registers], trial: Trial) -> list[list[str]]:
    """For each CPU, the key registers that hold their part."""
    parts = _parts(trial).items()
    return [[name for name, value in parts if cpu.get(name) == value] for cpu in cpus]


class KeyRegisters(Detector):
    def __init__(self, plan: Plan, stack: ExitStack) -> None:
        super().__init__(plan, stack)
        self._readings: list[RegisterReading] = []
        self._held: list[bool] = []

    async def look(self, evidence: Evidence, secrets: Sequence[Secret]) -> Observation | None:
        found: list[AnyFinding] = []
        if isinstance(evidence, CpuState) and evidence.registers:
            holding = holding_key(evidence.registers, self.plan.trial)
            if wanted := list(_parts(self.plan.trial)):
                reading = RegisterReading(checkpoint=evidence.checkpoint, holding_key=holding)
                self._readings.append(reading)
                self._held += [] if evidence.powered_down else [cpu == wanted for cpu in holding]
            if evidence.powered_down:
                found += await asyncio.to_thread(_left, evidence.registers, holding, secrets)
        elif isinstance(evidence, Excerpts) and evidence.medium == "saved-registers":
            found += self._saved(evidence, secrets[0])
        leaks = [f"key material is in {each.where}" for each in found[:1]]
        return Observation(Grounds(leaks), Figures(findings=found))

    def _saved(self, frames: Excerpts, secret: Secret) -> list[InRegister]:
        """Copies of key registers that each hold too little of the key for a scan to notice."""
        findings = [
            InRegister(where=frame.where, secret=secret.name, form=name)
            for name, value in _parts(self.plan.trial).items()
            for frame in frames.fragments
            if value < 2**32 and value in memoryview(frame.contents).cast("Q")
        ]
        convincing = len({found.form for found in findings}) >= KEY_REGISTERS_THAT_CONVINCE
        return findings if convincing else []

    async def conclude(self, repeat: Repeat | None) -> Conclusion:
        if not (self.plan.trial.atomic_section or self.plan.trial.key_registers()):
            return Conclusion()
        if not self._held:
            problem = "the key is in registers that QEMU does not show"
        else:
            problem = "the key was not in the key registers of every CPU while in use"
        met = bool(self._held) and all(self._held)
        return Conclusion({"key_in_registers": met}, problem, registers=self._readings)


def _left(
    cpus: list[Registers], holding: list[list[str]], secrets: Sequence[Secret]
) -> list[AnyFinding]:
    whole, others = [], []
    for number, (cpu, held) in enumerate(zip(cpus, holding, strict=True)):
        where = f"of CPU {number}"
        whole += [InRegister(where=f"{name} {where}", secret=secrets[0].name) for name in held]
        others += fragments_of({name: cpu[name] for name in cpu if name not in held}, where)
    found = search_fragments(others, secrets, are_registers=True).figures.findings
    return [*whole, *(finding for finding in found if finding.secret)]


DETECTOR = KeyRegisters
