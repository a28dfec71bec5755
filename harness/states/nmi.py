# SPDX-License-Identifier: MIT
"""An NMI at each instruction of the target's atomic section."""

from collections.abc import AsyncGenerator
from dataclasses import replace

from keytrace.harness.inspect.sections import interrupt_everywhere
from keytrace.harness.machine.evidence import Evidence
from keytrace.harness.machine.guest import Guest
from keytrace.harness.machine.qemu import Hardware
from keytrace.targets.sdk import Trial


def applies_to(trial: Trial) -> bool:
    return trial.atomic_section is not None


def equip(hardware: Hardware) -> Hardware:
    """Under KVM a breakpoint would use DR0-3. One CPU makes the order of stops certain."""
    return replace(hardware, accelerator="tcg", cpus=1, timeout=5 * hardware.timeout)


async def experiment(guest: Guest, trial: Trial) -> AsyncGenerator[Evidence, None]:
    assert trial.atomic_section
    # The kernel complains of each NMI that no device owns up to, and a console is slow.
    await guest.run("dmesg -n 1")

    async def use_every_routine() -> None:
        await trial.work(guest)
        await trial.tour(guest)

    yield await interrupt_everywhere(guest, trial.atomic_section, use_every_routine)
    yield await guest.collect("afterwards")
