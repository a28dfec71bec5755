# SPDX-License-Identifier: MIT
"""Any Linux target at work, on its own machine."""

from contextlib import asynccontextmanager

from keytrace.harness.build.firmware import build_target
from keytrace.harness.machine.guest import boot
from keytrace.harness.machine.qemu import Hardware


@asynccontextmanager
async def started(kernel, target, trial, parts=(), cpus=2):
    memory_mib = max(Hardware.memory_mib, target.memory_mib)
    machine = Hardware(cpus=cpus, memory_mib=memory_mib, kernel_arguments=trial.boot_arguments)
    system = build_target(target, kernel, parts)
    async with boot(system, machine.on(target.platform), trial.disk_sizes) as guest:
        await trial.unlock(guest)
        await guest.plant_canary()
        await trial.start(guest)
        await trial.work(guest)
        yield guest
