# SPDX-License-Identifier: MIT
"""The ways of looking for a secret. Each module here defines one, as `DETECTOR`.

A detector returns findings, controls and doubts. It never makes a verdict.
"""

import pkgutil
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from importlib import import_module
from typing import Protocol, Self

from keytrace.harness.build.initramfs import System
from keytrace.harness.machine.evidence import Evidence
from keytrace.harness.machine.guest import Guest
from keytrace.harness.machine.qemu import Hardware
from keytrace.model.observation import Conclusion, Observation
from keytrace.model.results import CellResult
from keytrace.model.secret import Secret
from keytrace.targets.sdk import Trial
from keytrace.targets.sdk.target import Blueprint

Action = Callable[[], Awaitable[None]]


@dataclass(frozen=True)
class Plan:
    """What one guest is to be."""

    blueprint: Blueprint
    trial: Trial
    system: System
    hardware: Hardware
    watch: bool = False


class Repeat(Protocol):
    async def __call__(self, *, rehearsal: bool = False) -> tuple[CellResult, Sequence["Detector"]]:
        """Run the cell with other keys. A rehearsal is emulated, and ends before the state."""


class Detector:
    """The methods are in the order in which they are called. Any can be left out."""

    needs_emulation = False
    guest: Guest

    @classmethod
    def applies_to(cls, plan: Plan) -> bool:
        return True

    def __init__(self, plan: Plan, stack: ExitStack) -> None:
        """What is put on the stack lasts until the cell is concluded."""
        self.plan = plan

    def equip(self, hardware: Hardware) -> Hardware:
        """For each QEMU process."""
        return hardware

    def start(self, guest: Guest) -> None:
        """The guest has been started, and has no secret yet."""
        self.guest = guest

    def before_keys(self) -> None:
        """The trial may have new secrets, which the guest is about to get."""

    def entry_window(self) -> AbstractContextManager[None]:
        """Within it a secret may pass through RAM, and only a copy that outlives it counts."""
        return nullcontext()

    async def oversee(self, set_up: Action) -> Sequence[Evidence]:
        """Await what gives the guest its secrets and first uses them."""
        await set_up()
        return ()

    async def look(self, evidence: Evidence, secrets: Sequence[Secret]) -> Observation | None:
        """At each checkpoint, with the secrets that count there."""
        return None

    async def finish(self, revive: Action) -> Sequence[Evidence]:
        """After the state, which may have left the guest stopped until `revive` is awaited."""
        return ()

    async def conclude(self, repeat: Repeat | None) -> Conclusion:
        """A run that failed, or is a repetition itself, gets no `repeat`."""
        return Conclusion()

    def among(self, others: Sequence["Detector"]) -> Self:
        """Its counterpart in a repetition."""
        return next(each for each in others if isinstance(each, type(self)))


def all_detectors() -> list[type[Detector]]:
    modules = pkgutil.iter_modules(__path__)
    return [import_module(f"{__name__}.{module.name}").DETECTOR for module in modules]
