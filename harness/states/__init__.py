# SPDX-License-Identifier: MIT
"""Each module here is a state: an `experiment` on a guest whose target is already in use.

An experiment yields evidence at its checkpoints, and raises GuestError unless it can prove that
the state was reached. A module may also define any of State's other fields, under the same names.
"""

import pkgutil
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from dataclasses import dataclass, fields
from importlib import import_module

from keytrace.errors import unknown
from keytrace.harness.machine.evidence import Evidence
from keytrace.harness.machine.guest import Guest
from keytrace.harness.machine.qemu import Hardware
from keytrace.targets.sdk import Trial
from keytrace.targets.sdk.parts import Part


async def _nothing(*_: object) -> None: ...


@dataclass(frozen=True)
class State:
    experiment: Callable[[Guest, Trial], AsyncGenerator[Evidence, None]] | None = None
    parts: Sequence[Part] = ()
    """What the guest needs besides the target."""
    equip: Callable[[Hardware], Hardware] = lambda hardware: hardware
    applies_to: Callable[[Trial], bool] = lambda trial: True
    prepare: Callable[[Guest], Awaitable[None]] = _nothing
    """What has to happen before the target gets its key."""
    revive: Callable[[Guest, Trial], Awaitable[None]] = _nothing
    """Brings back a guest that the experiment has left stopped, for a detector that needs it."""


def state_names() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__)]


def find_state(name: str) -> State:
    if name not in state_names():
        raise unknown("state", name, state_names())
    defined = vars(import_module(f"{__name__}.{name.replace('-', '_')}"))
    return State(
        **{each.name: defined[each.name] for each in fields(State) if each.name in defined}
    )
