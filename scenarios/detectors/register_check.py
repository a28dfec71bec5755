# SPDX-License-Identifier: MIT
"""Takes the registers at the end of a target's atomic sections, for the search to look at."""

from collections.abc import Sequence

from keytrace.harness.inspect.sections import check_exits
from keytrace.harness.machine.evidence import Evidence
from keytrace.scenarios.detectors import Action, Detector, Plan
from keytrace.targets.sdk import Module


class RegisterCheck(Detector):
    needs_emulation = True

    @classmethod
    def applies_to(cls, plan: Plan) -> bool:
        return plan.watch and plan.trial.atomic_section is not None

    async def oversee(self, set_up: Action) -> Sequence[Evidence]:
        assert self.plan.trial.atomic_section
        for part in self.plan.blueprint.parts:
            if isinstance(part, Module):
                await self.guest.load_module(part.name)
        return [await check_exits(self.guest, self.plan.trial.atomic_section, set_up)]


DETECTOR = RegisterCheck
