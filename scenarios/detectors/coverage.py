# SPDX-License-Identifier: MIT
"""The control that all of a target's key-handling code has run."""

from collections.abc import Sequence
from contextlib import ExitStack

from keytrace.harness.inspect.coverage import logging_code, unreached
from keytrace.harness.machine.evidence import Evidence
from keytrace.harness.machine.qemu import Hardware
from keytrace.harness.machine.scratch import ScratchFile
from keytrace.model.observation import Conclusion
from keytrace.scenarios.detectors import Action, Detector, Plan, Repeat


class Coverage(Detector):
    @classmethod
    def applies_to(cls, plan: Plan) -> bool:
        return plan.trial.key_code is not None

    def __init__(self, plan: Plan, stack: ExitStack) -> None:
        super().__init__(plan, stack)
        self._log = stack.enter_context(ScratchFile(in_memory=True))
        self._is_logging = plan.hardware.accelerator == "tcg"
        self.missed: list[str] | None = None

    def equip(self, hardware: Hardware) -> Hardware:
        return logging_code(hardware, self.plan.system, self._log) if self._is_logging else hardware

    async def oversee(self, set_up: Action) -> Sequence[Evidence]:
        await set_up()
        if self._is_logging and (key_code := self.plan.trial.key_code):
            self.missed, self._is_logging = await unreached(self.guest, self._log, key_code), False
        return ()

    async def conclude(self, repeat: Repeat | None) -> Conclusion:
        missed, problem = self.missed, "no emulated guest showed which of its code runs"
        if missed is None and repeat:
            # Only an emulator shows what code has run, and a trial always takes the same paths.
            _, detectors = await repeat(rehearsal=True)
            missed = self.among(detectors).missed
        if missed:
            problem = f"code that handles a key never ran: {', '.join(missed)}"
        return Conclusion({"every_routine_reached": missed == []}, problem)


DETECTOR = Coverage
