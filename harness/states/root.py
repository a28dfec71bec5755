# SPDX-License-Identifier: MIT
"""Root in the guest loads a module that copies the key registers of every CPU to RAM."""

from collections.abc import AsyncGenerator
from dataclasses import replace

from keytrace.harness.machine.evidence import Evidence
from keytrace.harness.machine.guest import Guest
from keytrace.harness.machine.qemu import Hardware
from keytrace.harness.machine.registers import key_msrs
from keytrace.targets.sdk import Trial
from keytrace.targets.support.root_reader import MODULE

parts = (MODULE,)


def equip(hardware: Hardware) -> Hardware:
    """Only under emulation does QEMU show every register that a target may choose."""
    return replace(hardware, accelerator="tcg")


async def experiment(guest: Guest, trial: Trial) -> AsyncGenerator[Evidence, None]:
    arguments = f"shift={trial.key_bits.start} bytes={len(trial.key_bits) // 8}"
    if msrs := key_msrs(trial):
        arguments += f" msrs={','.join(map(hex, msrs))}"
    await guest.load_module(MODULE.name, arguments)
    answered = int(await guest.run(f"cat /sys/module/{MODULE.name}/parameters/answered"))
    await trial.work(guest)
    yield replace(
        await guest.collect("running"),
        controls={"registers_read_on_every_cpu": answered == guest.vm.hardware.cpus},
    )
