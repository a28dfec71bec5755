# SPDX-License-Identifier: MIT
"""The control that no page lies compressed in zram or zswap, where no search would see a key."""

from collections.abc import Sequence

from keytrace.harness.machine.evidence import Evidence, ImageFile
from keytrace.model.observation import Observation, controlled
from keytrace.model.secret import Secret
from keytrace.scenarios.detectors import Action, Detector, Plan

# A zram device that has been reset again shows only in the log.
QUESTION = """
grep -qs '^[1-9]' /sys/block/zram*/disksize || dmesg | grep -q 'zram.*capacity change' && echo used
grep -q '^zswpout [1-9]' /proc/vmstat && echo used
grep -qs Y /sys/module/zswap/parameters/enabled && echo armed &&
    grep -qs ^/ /proc/swaps && echo used
true
"""


class Compression(Detector):
    _answers = ""
    """All so far, since compressed pages stay in RAM after they are freed."""

    @classmethod
    def applies_to(cls, plan: Plan) -> bool:
        """Our own kernel has neither, and a command that is spared overwrites nothing."""
        return plan.system.linux is not None and not plan.system.linux.is_ours

    async def oversee(self, set_up: Action) -> Sequence[Evidence]:
        await set_up()
        await self._ask()
        return ()

    async def look(self, evidence: Evidence, secrets: Sequence[Secret]) -> Observation | None:
        if not isinstance(evidence, ImageFile):
            return None
        await self._ask()
        may_have = "armed" in self._answers and self.guest.swap.has_held_swap
        used = may_have or "used" in self._answers
        return controlled({"no_zram_or_zswap": False}) if used else None

    async def _ask(self) -> None:
        if self.guest.agent.is_free and await self.guest.vm.is_running():
            self._answers += await self.guest.run(QUESTION, "a look for zram and zswap")


DETECTOR = Compression
