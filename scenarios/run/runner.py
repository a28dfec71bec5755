# SPDX-License-Identifier: MIT
"""The one runner: cell in, result out."""

import asyncio
import time
from collections.abc import Collection
from contextlib import ExitStack, aclosing
from dataclasses import replace

from keytrace.errors import GuestError
from keytrace.harness.build.firmware import build_target
from keytrace.harness.build.initramfs import System
from keytrace.harness.build.kernel import Kernel
from keytrace.harness.inspect.coverage import logging_code, unreached
from keytrace.harness.inspect.sections import check_exits
from keytrace.harness.machine.evidence import Evidence
from keytrace.harness.machine.guest import Guest, boot
from keytrace.harness.machine.qemu import Hardware, qemu_version
from keytrace.harness.machine.scratch import ScratchFile
from keytrace.harness.states import find_state
from keytrace.harness.watcher import Sighting, Watcher, build_plugin
from keytrace.model.results import CellResult, Checkpoint, RegisterReading
from keytrace.scenarios.detectors.snapshots import holding_key, judge
from keytrace.scenarios.detectors.watcher import LoneWord, StoreWatch, convict
from keytrace.scenarios.redaction import redact, redact_console
from keytrace.scenarios.spec.scenario import Cell
from keytrace.scenarios.store.kept_evidence import KeptEvidence
from keytrace.targets.sdk.parts import Module
from keytrace.targets.sdk.platforms import PC
from keytrace.targets.sdk.target import Trial

# Hibernation copies millions of random words, so with a thousand traced values one further key
# would repeat a chance match in about one cell of 100. Each further key divides that by 1,000.
CONFIRMING_KEYS = 3
FAILED_CONTROLS = {
    "output_correct": "the target's output differs from the host's own computation",
    "key_in_registers": "the key was not in the key registers of every CPU while in use",
}


def blank_result(cell: Cell) -> CellResult:
    return CellResult(
        scenario=cell.scenario, target=cell.target.name, state=cell.state, watched=cell.watch
    )


def is_applicable(cell: Cell, trial: Trial) -> bool:
    has_state = cell.target.states is None or cell.state in cell.target.states
    return has_state and find_state(cell.state).applies_to(trial)


def inapplicable_result(cell: Cell) -> CellResult:
    return blank_result(cell).model_copy(update={"applicable": False, "problem": None})


def system_for(cell: Cell, kernel: Kernel | None) -> System:
    if cell.watch:
        build_plugin(cell.target.platform)
    return build_target(cell.target, kernel, find_state(cell.state).parts)


async def run_cell(
    cell: Cell, trial: Trial, system: System, hardware: Hardware, kept: KeptEvidence | None = None
) -> CellResult:
    """A guest that fails makes the cell inconclusive. A host that fails raises."""
    started, state = time.monotonic(), find_state(cell.state)
    if not is_applicable(cell, trial):
        return inapplicable_result(cell)
    memory_mib = max(hardware.memory_mib, cell.target.memory_mib)
    hardware = state.equip(replace(hardware, memory_mib=memory_mib).on(cell.target.platform))
    first = _Run(cell, trial, kept)
    result = await first.perform(system, hardware)
    if hardware.platform is not PC:
        result.machine = _describe(hardware, system)

    if trial.key_code and not first.is_emulated(hardware) and not result.problem:
        # Only an emulator shows what code has run, and a trial always takes the same paths.
        rehearsal = _Run(cell, cell.trial(), None)
        outcome = await rehearsal.perform(system, replace(hardware, accelerator="tcg"), state=False)
        first.add_controls({"every_routine_reached": not outcome.problem}, outcome.problem)

    # Among so many stores a 32-bit match comes by chance, but not again under other keys.
    if first.lone_words and first.stores.verdict == "clean":
        await _confirm(first, system, hardware)
    result.seconds = round(time.monotonic() - started, 2)
    return result


async def _confirm(first: "_Run", system: System, hardware: Hardware) -> None:
    repeated, trusted = set(first.lone_words), True
    for number in range(1, CONFIRMING_KEYS + 1):
        if repeated and trusted:
            cell = first.cell.with_another_key()
            again = _Run(cell, cell.trial(), None)
            outcome = await again.perform(system, hardware)
            trusted = outcome.is_conclusive
            repeated &= again.lone_words.keys()
            known = {seen.name for seen in first.result.checkpoints if seen.verdict == "leak"}
            first.result.checkpoints += [
                seen.model_copy(update={"name": f"confirming-run-{number}.{seen.name}"})
                for seen in outcome.checkpoints
                if seen.verdict == "leak" and seen.name not in known
            ]
    first.confirm_lone_words(repeated if trusted else (), succeeded=trusted)


def _describe(hardware: Hardware, system: System) -> str:
    qemu = f"QEMU {qemu_version(hardware.platform)} ({hardware.accelerator})"
    linux = [f"Linux {system.linux.release}"] if system.linux else []
    cpus = f"{hardware.cpus} CPU{'s' * (hardware.cpus > 1)}"
    return ", ".join([qemu, hardware.platform.name, *linux, cpus, f"{hardware.memory_mib} MiB"])


class _Run:
    """One guest, from boot to the end of the experiment."""

    def __init__(self, cell: Cell, trial: Trial, kept: KeptEvidence | None) -> None:
        self.cell, self.trial, self.kept = cell, trial, kept
        self.result = blank_result(cell)
        self.controls = {"state_reached": False}
        self.causes = dict(FAILED_CONTROLS)
        self.lone_words: dict[LoneWord, Sighting] = {}

    def is_emulated(self, hardware: Hardware) -> bool:
        return hardware.accelerator == "tcg" or self.cell.watch

    def add_controls(self, controls: dict[str, bool], problem: str | None) -> None:
        self.result.problem = problem
        for checkpoint in self.result.checkpoints:
            checkpoint.apply_controls(controls)

    async def perform(self, system: System, hardware: Hardware, state: bool = True) -> CellResult:
        result, console = self.result, b""
        arguments = (*hardware.kernel_arguments, *self.trial.boot_arguments)
        hardware = replace(hardware, kernel_arguments=arguments)
        try:
            with ExitStack() as stack:
                watcher = Watcher(hardware, stack) if self.cell.watch else None
                self._code_log = None
                if self.trial.key_code and self.is_emulated(hardware):
                    self._code_log = stack.enter_context(ScratchFile(in_memory=True))
                    hardware = logging_code(hardware, system, self._code_log)
                async with boot(system, hardware, self.trial.disk_sizes, watcher) as guest:
                    try:
                        await self._experiment(guest, state)
                    finally:
                        console = bytes(guest.console.output)
                        if self.kept:
                            self.kept.keep_bytes("console.log", console)
                            self.kept.keep_secrets(self.trial.secrets, self.trial.from_files)
        except GuestError as failure:
            result.problem = await asyncio.to_thread(redact, str(failure), self.trial.secrets)
        else:
            failed = (self.causes[name] for name, met in self.controls.items() if not met)
            result.problem = "; ".join(failed) or None

        for checkpoint in result.checkpoints:
            checkpoint.apply_controls(self.controls)
        result.console = await asyncio.to_thread(redact_console, console, self.trial.secrets)
        result.notes = dict(self.trial.notes())
        result.evidence = self.kept.names if self.kept else []
        return result

    def confirm_lone_words(self, again: Collection[LoneWord], succeeded: bool) -> None:
        repeated = [seen for word, seen in self.lone_words.items() if word in again]
        self.stores.measures["lone_words_tried_again"] = len(self.lone_words)
        convict(self.stores, self._watch.findings(repeated))
        self.stores.apply_controls({"second_run_finished": succeeded})

    async def _experiment(self, guest: Guest, state: bool) -> None:
        if guest.watcher:
            self._watch = StoreWatch(guest, guest.watcher)
            guest.before_key_entry = lambda: self._watch.trace(self.trial.secrets)
            guest.before_key_entry()
        if guest.awaits_key:
            await self.trial.enter_again(guest)
        await guest.plant_canary()
        if prepare := find_state(self.cell.state).prepare:
            await prepare(guest)
        if guest.watcher and self.trial.atomic_section:
            for part in self.cell.target.parts:
                if isinstance(part, Module):
                    await guest.load_module(part.name)
            exits = await check_exits(guest, self.trial.atomic_section, lambda: self._begin(guest))
            await self._examine(exits, guest)
        else:
            await self._begin(guest)
        if self._code_log and self.trial.key_code:
            places = ", ".join(await unreached(guest, self._code_log, self.trial.key_code))
            self.controls["every_routine_reached"] = not places
            self.causes["every_routine_reached"] = f"code that handles a key never ran: {places}"
        if not state:
            self.controls["state_reached"] = True
            return
        if self.trial.keeps_key_in_registers and not self.trial.key_registers():
            self.controls["key_in_registers"] = False
            self.causes["key_in_registers"] = "the key is in registers that QEMU does not show"
        await guest.check_compression()

        experiment = find_state(self.cell.state).experiment(guest, self.trial)
        async with aclosing(experiment):
            async for evidence in experiment:
                await self._examine(evidence, guest)
        if self.trial.keeps_key_in_registers:
            self.controls.setdefault("key_in_registers", False)
        self.controls["state_reached"] = True
        self.controls["output_correct"] = self.trial.output_is_correct(guest)

        if guest.watcher:
            expected = self.cell.target.expects(self.cell.state, "stores", "stores")
            self.stores = await self._watch.conclude(expected)
            self.result.checkpoints.append(self.stores)
            self.lone_words = self._watch.lone_words()

    async def _begin(self, guest: Guest) -> None:
        await self.trial.start(guest)
        await self.trial.tour(guest)
        await self.trial.follow(guest, lambda evidence: self._examine(evidence, guest))
        await self.trial.work(guest)

    async def _examine(self, evidence: Evidence, guest: Guest) -> Checkpoint | None:
        self._note_registers(evidence)
        if evidence.image or evidence.fragments is not None:
            await asyncio.to_thread(self._judge, evidence, guest)
            return self.result.checkpoints[-1]
        return None

    def _note_registers(self, evidence: Evidence) -> None:
        wanted = [name for name, value in self.trial.key_registers().items() if value]
        if not wanted or not evidence.registers:
            return
        holding = holding_key(evidence.registers, self.trial)
        reading = RegisterReading(checkpoint=evidence.checkpoint, holding_key=holding)
        self.result.registers.append(reading)
        if not evidence.powered_down:
            so_far = self.controls.get("key_in_registers", True)
            self.controls["key_in_registers"] = so_far and all(cpu == wanted for cpu in holding)

    def _judge(self, evidence: Evidence, guest: Guest) -> None:
        # A user's step may have had this name, and must not lend the state its expectation.
        if any(seen.name == evidence.checkpoint for seen in self.result.checkpoints):
            evidence = replace(evidence, checkpoint=f"{self.cell.state}.{evidence.checkpoint}")
        if evidence.image and guest.compresses_memory:
            evidence = replace(evidence, controls={**evidence.controls, "no_zram_or_zswap": False})
        expected = self.cell.target.expects(self.cell.state, evidence.checkpoint, evidence.medium)
        checkpoint = judge(evidence, self.trial, guest.canary, expected, guest.symbols.vmlinux)
        self.result.checkpoints.append(checkpoint)
        if self.kept and evidence.image:
            self.kept.keep_image(evidence)
