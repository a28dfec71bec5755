# SPDX-License-Identifier: MIT
"""The one runner: cell in, result out."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import ExitStack, aclosing
from dataclasses import replace
from functools import partial

from keytrace.errors import GuestError
from keytrace.harness.build.initramfs import System
from keytrace.harness.machine.qemu import Hardware, qemu_version
from keytrace.harness.states import State
from keytrace.model.observation import Conclusion, controlled
from keytrace.model.results import CellResult, Checkpoint
from keytrace.scenarios.detectors import Detector, Plan, Repeat
from keytrace.scenarios.redaction import redact_console
from keytrace.scenarios.run.cell import Cell
from keytrace.scenarios.run.rig import Rig
from keytrace.scenarios.store.kept_evidence import KeptEvidence
from keytrace.targets.sdk import PC, Trial
from keytrace.targets.sdk.target import Blueprint

REQUIRED_CONTROLS = ("state_reached", "output_correct")
WRONG_OUTPUT = "the target's output differs from the host's own computation"


async def run_cell(
    cell: Cell[Blueprint],
    trial: Trial,
    system: System,
    hardware: Hardware,
    kept: KeptEvidence | None = None,
) -> CellResult:
    """A guest that fails makes the cell inconclusive. A host that fails raises."""
    if not cell.applies_to(trial):
        return cell.blank_result(applicable=False)
    started, state = time.monotonic(), cell.procedure
    plan = Plan(cell.target, trial, system, state.equip(hardware.fitting(cell.target)), cell.watch)

    async def repeat(*, rehearsal: bool = False) -> tuple[CellResult, Sequence[Detector]]:
        other = cell.with_another_key()
        again = replace(plan, trial=other.trial())
        if rehearsal:
            again = replace(again, hardware=replace(plan.hardware, accelerator="tcg"))
        return await _run(other, again, State() if rehearsal else state)

    result, _ = await _run(cell, plan, state, kept, repeat)
    if plan.hardware.platform is not PC:
        result.machine = _describe(plan.hardware, system)
    result.seconds = round(time.monotonic() - started, 2)
    return result


async def _run(
    cell: Cell[Blueprint],
    plan: Plan,
    state: State,
    kept: KeptEvidence | None = None,
    repeat: Repeat | None = None,
) -> tuple[CellResult, Sequence[Detector]]:
    trial, failure, controls = plan.trial, None, {"state_reached": False}
    with ExitStack() as stack:
        rig = Rig(plan, stack, kept)
        try:
            async with rig.running():
                await state.prepare(rig.guest)
                await rig.set_up(partial(cell.set_up, rig))
                if state.experiment:
                    async with aclosing(state.experiment(rig.guest, trial)) as experiment:
                        async for evidence in experiment:
                            await rig.examine(evidence, state=cell.state)
                is_correct = trial.output_is_correct(rig.guest)
                controls = {"state_reached": True, "output_correct": is_correct}
                await rig.finish(partial(state.revive, rig.guest, trial))
        except GuestError as error:
            failure, repeat = str(error), None
        conclusions = [Conclusion(controls, WRONG_OUTPUT)]
        conclusions += [await detector.conclude(repeat) for detector in rig.detectors]

    problems = (each.problem for each in conclusions if not all(each.controls.values()))
    result = cell.blank_result()
    result.problem = failure or "; ".join(problems) or None
    result.checkpoints = _checkpoints(cell, rig, conclusions)
    result.registers = [reading for each in conclusions for reading in each.registers]
    result.console = await asyncio.to_thread(redact_console, rig.console, trial.secrets)
    result.notes, result.evidence = dict(trial.notes()), kept.names if kept else []
    return result, rig.detectors


def _checkpoints(
    cell: Cell[Blueprint], rig: Rig, conclusions: list[Conclusion]
) -> list[Checkpoint]:
    checkpoints = []
    for name, (exhibit, seen) in rig.seen.items():
        for conclusion in conclusions:
            seen |= controlled(conclusion.controls) | conclusion.at.get(name, controlled({}))
        required = (*exhibit.required_controls, *REQUIRED_CONTROLS)
        expected = cell.expects(name, exhibit.medium)
        checkpoints.append(seen.decided(name, exhibit.medium, expected, required))
    known = {each.name for each in checkpoints if each.verdict == "leak"}
    elsewhere = (item for each in conclusions for item in each.leaks_elsewhere.items())
    return [*checkpoints, *(leak for name, leak in elsewhere if name not in known)]


def _describe(hardware: Hardware, system: System) -> str:
    qemu = f"QEMU {qemu_version(hardware.platform)} ({hardware.accelerator})"
    linux = [f"Linux {system.linux.release}"] if system.linux else []
    cpus = f"{hardware.cpus} CPU{'s' * (hardware.cpus > 1)}"
    return ", ".join([qemu, hardware.platform.name, *linux, cpus, f"{hardware.memory_mib} MiB"])
